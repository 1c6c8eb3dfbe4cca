name: rlperf comment

# Only the default branch's code runs here; the pull request's reports are read as data.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [rlperf check]
    types: [completed]

permissions: {}

concurrency: rlperf-comment-${{ github.event.workflow_run.head_sha }}

jobs:
  comment:
    if: ${{ github.event.workflow_run.conclusion != 'cancelled' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      actions: read # to download the reports
      contents: read
      pull-requests: write # to comment
    steps:
      - uses: actions/checkout@v7 # zizmor: ignore[unpinned-uses]
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6 # zizmor: ignore[unpinned-uses]
        with:
          python-version: "3.12"
      - run: python -m pip install --editable '.[dashboard]'
      - uses: actions/download-artifact@v8 # zizmor: ignore[unpinned-uses]
        with:
          pattern: shard-*
          merge-multiple: true # each holds a file of another name
          path: ${{ runner.temp }}/reports
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - env:
          GH_TOKEN: ${{ github.token }}
        run: rlperf results comment "$RUNNER_TEMP/reports"
