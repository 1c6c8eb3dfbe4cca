name: backfill

on:
  workflow_dispatch:
    inputs:
      range:
        description: The commits to measure, as in HEAD~20..HEAD
        required: true
      jobs:
        description: How many jobs share them
        default: "4"

permissions: {}

jobs:
  plan:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      commits: ${{ steps.plan.outputs.commits }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: make .venv/.base
      - id: plan
        env:
          RANGE: ${{ inputs.range }}
          JOBS: ${{ inputs.jobs }}
        run: |
          commits=$(.venv/bin/python -m tools.pipeline plan --jobs "$JOBS" -- "$RANGE")
          echo "commits=$commits" >> "$GITHUB_OUTPUT"

  measure:
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        commits: ${{ fromJSON(needs.plan.outputs.commits) }}
    runs-on: ${{ vars.RLPERF_RUNNER || 'macos-26' }}
    timeout-minutes: 350
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: make .venv/.base
      - env:
          COMMITS: ${{ matrix.commits }}
        run: .venv/bin/python -m tools.pipeline measure measured --commits "$COMMITS"
      - uses: actions/upload-artifact@v7
        if: ${{ always() }}
        with:
          name: results-${{ strategy.job-index }}
          path: measured
          if-no-files-found: ignore

  publish:
    needs: measure
    if: ${{ !cancelled() }}
    uses: ./.github/workflows/publish.yml
    permissions:
      contents: write # to store the results
      pages: write # to deploy
      id-token: write # to deploy
