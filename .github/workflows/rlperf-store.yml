# Merges the calling workflow's results into the branch rlperf-results.
name: rlperf store

on: workflow_call

permissions: {}

jobs:
  store:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write # to push; a push with this token starts no workflow
    steps:
      - uses: actions/checkout@v7 # zizmor: ignore[unpinned-uses]
        with:
          fetch-depth: 0
          persist-credentials: true # for the push; this job uploads nothing
      - uses: actions/setup-python@v6 # zizmor: ignore[unpinned-uses]
        with:
          python-version: "3.12"
      - run: python -m pip install --editable '.[dashboard]'
      - run: mkdir "$RUNNER_TEMP/measured"
      # Those of earlier attempts come too, and storing them again changes nothing.
      - uses: actions/download-artifact@v8 # zizmor: ignore[unpinned-uses]
        with:
          pattern: results-*
          path: ${{ runner.temp }}/measured
      - run: rlperf results store "$RUNNER_TEMP/measured"
