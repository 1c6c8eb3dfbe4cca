# Builds the dashboard from all stored results, and deploys it to Pages.
name: rlperf deploy

on: workflow_call

permissions: {}

jobs:
  deploy:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    concurrency: rlperf-pages
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.url }}
    permissions:
      contents: read
      pages: write # to deploy
      id-token: write # to deploy
    steps:
      - uses: actions/checkout@v7 # zizmor: ignore[unpinned-uses]
        with:
          ref: "main" # a long run must not hide the commits that came since
          fetch-depth: 0
          persist-credentials: true # to pull from a private repository; only the site is uploaded
      - uses: actions/setup-python@v6 # zizmor: ignore[unpinned-uses]
        with:
          python-version: "3.12"
      - run: python -m pip install --editable '.[dashboard]'
      - id: build
        run: |
          rlperf results pull
          asv publish --html-dir "$RUNNER_TEMP/site"
          version=$(git rev-parse origin/rlperf-results)
          echo "version=$version" >> "$GITHUB_OUTPUT"
      - id: upload
        uses: actions/upload-pages-artifact@v5 # zizmor: ignore[unpinned-uses]
        with:
          name: site-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site
      # Pages deploys a commit only once, and actions/deploy-pages always names the run's own.
      # A backfill adds results but no code, so the deployment goes by the commit of the results.
      - id: deploy
        uses: actions/github-script@v8 # zizmor: ignore[unpinned-uses]
        env:
          ARTIFACT: ${{ steps.upload.outputs.artifact_id }}
          VERSION: ${{ steps.build.outputs.version }}
        with:
          script: |
            const deployments = "/repos/{owner}/{repo}/pages/deployments";
            const { data } = await github.request(`POST ${deployments}`, {
              ...context.repo,
              artifact_id: Number(process.env.ARTIFACT),
              pages_build_version: process.env.VERSION,
              oidc_token: await core.getIDToken(),
            });
            core.setOutput("url", data.page_url);
            const id = data.id || process.env.VERSION;
            let status = "";
            for (let tries = 0; tries < 120 && !/^succeed$|failed|cancelled|lost/.test(status); tries++) {
              await new Promise((resolve) => setTimeout(resolve, 5000));
              ({ status } = (await github.request(`GET ${deployments}/{id}`, { ...context.repo, id })).data);
            }
            if (status !== "succeed") core.setFailed(`The deployment's status is "${status}".`);
