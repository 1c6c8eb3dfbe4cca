name: test

on:
  push:
    branches: [main]
    paths-ignore: ["results/**"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        # The Metal tests run by themselves on the Mac.
        runner: [ubuntu-24.04, macos-26]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # some tests run earlier releases
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: bash .ci/run
      # Even after a failed test, since its report says most about a Mac.
      - if: ${{ !cancelled() && runner.os == 'macOS' }}
        shell: bash
        run: .venv/bin/rlperf doctor --calibrate | tee -a "$GITHUB_STEP_SUMMARY"
