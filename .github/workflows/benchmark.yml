name: benchmark

on:
  push:
    branches: [main]
    paths-ignore: ["results/**"]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions: {}

# A run that is dropped from the queue loses nothing: the next one measures what is missing.
concurrency: benchmark

jobs:
  measure:
    runs-on: ${{ vars.RLPERF_RUNNER || 'macos-26' }}
    timeout-minutes: 240
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          ref: main # with the results that earlier runs have stored
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: make .venv/.base
      - run: .venv/bin/python -m tools.pipeline measure measured
      - uses: actions/upload-artifact@v7
        if: ${{ always() }}
        with:
          name: results-0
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
