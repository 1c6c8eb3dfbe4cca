# Keeps one issue up to date while the default branch has a new loss that nobody accepted.
name: rlperf issue

# Only the default branch's code runs here, and nothing is read from the run that started it.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [rlperf benchmark]
    types: [completed]

permissions: {}

concurrency: rlperf-issue

jobs:
  issue:
    if: ${{ vars.RLPERF_ISSUE != 'off' && github.event.repository.has_issues }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      issues: write # to open, update and close it
    steps:
      - uses: actions/checkout@v7 # zizmor: ignore[unpinned-uses]
        with:
          fetch-depth: 0 # to tell which losses are new
          persist-credentials: true # to pull from a private repository; the token only reads
      - uses: actions/setup-python@v6 # zizmor: ignore[unpinned-uses]
        with:
          python-version: "3.12"
      - run: python -m pip install --editable '.[dashboard]'
      - run: rlperf results pull
      - env:
          GH_TOKEN: ${{ github.token }}
        run: rlperf results issue
