# A fork's code runs here, so there are no secrets, no write access and no self-hosted runner.
name: rlperf check

on: pull_request

permissions:
  contents: read

concurrency:
  group: rlperf-check-${{ github.ref }}
  cancel-in-progress: true

jobs:
  shard:
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    runs-on: macos-26
    timeout-minutes: 90 # --deadline ends the check before this, with a report
    steps:
      - uses: actions/checkout@v7 # zizmor: ignore[unpinned-uses]
        with:
          fetch-depth: 0 # any commit of the pull request may accept a slowdown
          persist-credentials: false
      - uses: actions/setup-python@v6 # zizmor: ignore[unpinned-uses]
        with:
          python-version: "3.12"
      - run: python -m pip install --editable '.[dashboard]'
      # HEAD is the pull request merged into its base. The verdict is the next job's to give.
      - env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
          REPORT: ${{ runner.temp }}/shard-${{ matrix.shard }}.json
        run: rlperf check HEAD~1 HEAD --shard "$SHARD" --deadline 75m --profile --json > "$REPORT" || test -s "$REPORT"
      - uses: actions/upload-artifact@v7 # zizmor: ignore[unpinned-uses]
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shard-${{ matrix.shard }}.json
          overwrite: true # a re-run replaces its report

  verdict:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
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
      - run: rlperf check --merge "$RUNNER_TEMP"/reports/*.json --markdown "$GITHUB_STEP_SUMMARY"
