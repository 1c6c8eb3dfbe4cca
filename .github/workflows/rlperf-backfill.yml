# Measures older commits over a job matrix.
name: rlperf backfill

on:
  workflow_dispatch:
    inputs:
      range:
        description: The commits to measure, as in HEAD~20..HEAD
        required: true
      per-job:
        description: How many of them a job takes in its five and a half hours
        default: "3"

permissions: {}

concurrency: rlperf-backfill

jobs:
  # One job sets the baselines, so that all the others pair with the same ones.
  baselines:
    runs-on: ${{ vars.RLPERF_RUNNER || 'macos-26' }}
    timeout-minutes: 355
    concurrency: rlperf-benchmark # it waits for a push's run, which may be setting the baselines
    permissions:
      contents: read
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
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
      - run: exec rlperf results measure --recent 1 --budget 330m --output "$RUNNER_TEMP/measured"
      - uses: actions/upload-artifact@v7 # zizmor: ignore[unpinned-uses]
        if: ${{ always() }}
        with:
          name: results-${{ github.run_attempt }}-baselines
          path: ${{ runner.temp }}/measured
          if-no-files-found: ignore
      - id: plan
        if: ${{ !cancelled() }} # one failing benchmark does not stop the backfill
        env:
          RANGE: ${{ inputs.range }}
          PER_JOB: ${{ inputs.per-job }}
        run: |
          jobs=$(rlperf results plan --per-job "$PER_JOB" -- "$RANGE")
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"

  store-baselines:
    needs: baselines
    if: ${{ always() }}
    uses: ./.github/workflows/rlperf-store.yml # zizmor: ignore[self-repository]
    permissions:
      contents: write # to push the results branch

  measure:
    needs: [baselines, store-baselines]
    if: ${{ !cancelled() && needs.store-baselines.result == 'success' && startsWith(needs.baselines.outputs.jobs, '["') }}
    strategy:
      fail-fast: false
      max-parallel: 2 # GitHub runs five macOS jobs at once, and pull requests need some
      matrix:
        commits: ${{ fromJSON(needs.baselines.outputs.jobs) }}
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
      - env:
          COMMITS: ${{ matrix.commits }}
        run: exec rlperf results measure "$COMMITS" --budget 330m --output "$RUNNER_TEMP/measured"
      - uses: actions/upload-artifact@v7 # zizmor: ignore[unpinned-uses]
        if: ${{ always() }}
        with:
          name: results-${{ github.run_attempt }}-${{ strategy.job-index }}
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
