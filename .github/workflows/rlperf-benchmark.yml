# Measures each new commit, stores its results, and deploys the dashboard.
name: rlperf benchmark

on:
  push:
    branches: ["main"]
  schedule:
    - cron: "17 3 * * 1-6"
    - cron: "17 3 * * 0" # on Sundays it also measures the cases that were unaffected
  workflow_dispatch:

permissions: {}

# A run that is dropped from the queue loses nothing: the next one measures what is missing.
concurrency: rlperf-benchmark

jobs:
  measure:
    runs-on: ${{ vars.RLPERF_RUNNER || 'macos-26' }}
    timeout-minutes: 355
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7 # zizmor: ignore[unpinned-uses]
        with:
          fetch-depth: 0 # baselines are built from older commits
          persist-credentials: true # to pull from a private repository; the token only reads
      # On a Mac, setup-python calls sudo. So a self-hosted runner uses the python3.12 on its path.
      - uses: actions/setup-python@v6 # zizmor: ignore[unpinned-uses]
        if: ${{ runner.environment == 'github-hosted' }}
        with:
          python-version: "3.12"
      # The runner empties its temp folder for each job, so no earlier install is left.
      - run: |
          python3.12 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/python" -m pip install --editable '.[dashboard]'
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - run: rlperf results pull
      - run: exec rlperf results measure --budget 330m --output "$RUNNER_TEMP/measured"
        env:
          RLPERF_ALL: ${{ github.event.schedule == '17 3 * * 0' }}
      - uses: actions/upload-artifact@v7 # zizmor: ignore[unpinned-uses]
        if: ${{ always() }}
        with:
          name: results-${{ github.run_attempt }}
          path: ${{ runner.temp }}/measured
          if-no-files-found: ignore

  store:
    needs: measure
    if: ${{ always() }} # a cancelled job keeps what it finished
    uses: ./.github/workflows/rlperf-store.yml # zizmor: ignore[self-repository]
    permissions:
      contents: write # to push the results branch

  deploy:
    needs: store
    if: ${{ !cancelled() && needs.store.result == 'success' }}
    uses: ./.github/workflows/rlperf-deploy.yml # zizmor: ignore[self-repository]
    permissions:
      contents: read
      pages: write # to deploy
      id-token: write # to deploy
