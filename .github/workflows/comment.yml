name: comment

# Only main's code runs here; the pull request's reports are read as data.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [check]
    types: [completed]

permissions: {}

concurrency: comment-${{ github.event.workflow_run.head_sha }}

jobs:
  comment:
    if: ${{ github.event.workflow_run.conclusion != 'cancelled' }}
    runs-on: ubuntu-24.04
    permissions:
      actions: read # to download the reports
      contents: read
      pull-requests: write # to comment
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: make .venv/.base
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          merge-multiple: true
          path: ${{ runner.temp }}/reports
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - env:
          GH_TOKEN: ${{ github.token }}
        run: .venv/bin/python -m tools.comment "$RUNNER_TEMP/reports"
