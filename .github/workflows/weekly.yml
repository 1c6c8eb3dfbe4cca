# The longest tests, the tests on the lowest versions that pyproject.toml allows, and those that need large libraries.
name: weekly

on:
  schedule:
    - cron: "41 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        target: [test-long, test-lowest, test-frameworks]
        runner: [ubuntu-24.04]
        include:
          - target: test-long
            runner: macos-26
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # some tests run earlier releases
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        run: sudo apt-get update -qq && sudo apt-get install -y -qq libopenblas0
      - env:
          TARGET: ${{ matrix.target }}
          PIP_NO_CACHE_DIR: "1" # PyTorch takes several gigabytes of the runner's disk
        run: make "$TARGET"
