# A fork's code runs here, so there are no secrets, no write access and no self-hosted runner.
name: check

on: pull_request

permissions:
  contents: read

concurrency:
  group: check-${{ github.ref }}
  cancel-in-progress: true

jobs:
  shard:
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    runs-on: macos-26
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: make .venv/.base
      # HEAD is the pull request merged into its base. The verdict is the next job's to give.
      - env:
          SHARD: ${{ matrix.shard }}
        run: .venv/bin/rlperf check HEAD~1 HEAD --shard "$SHARD/4" --profile --json > "shard-$SHARD.json" || test -s "shard-$SHARD.json"
      - uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: shard-*.json

  verdict:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          merge-multiple: true
          path: reports
      - run: make .venv/.base
      - run: .venv/bin/rlperf check --merge reports/*.json --markdown "$GITHUB_STEP_SUMMARY"
