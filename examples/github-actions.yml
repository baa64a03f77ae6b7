# Copy to .github/workflows/faultcuda.yml. It needs no GPU.
# It fails a pull request that adds a finding, and shows each finding on its line.
# Create the baseline once, and commit it:
#   pytest --faultcuda-sweep --faultcuda-device=sim --faultcuda-baseline=faultcuda-baseline.json --faultcuda-write-baseline
name: faultcuda

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  sweep:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # for --faultcuda-changed
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install the project, with faultcuda among its test dependencies
        run: pip install -e ".[test]" pytest-xdist

      - name: Fail each CUDA call in turn, and in a pull request only those in changed code
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: >
          pytest -n auto --faultcuda-sweep --faultcuda-device=sim
          --faultcuda-baseline=faultcuda-baseline.json ${BASE:+--faultcuda-changed=$BASE}
          --faultcuda-shard=${{ matrix.shard }}/4 --faultcuda-report=shard-${{ matrix.shard }}.json

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json

  # Make this the required check. It also fails if a shard is missing.
  gate:
    needs: sweep
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      security-events: write # to upload SARIF
      actions: read # the upload needs this too in a private repository
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -e ".[test]"
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true

      - name: Judge the shards as one run
        run: faultcuda merge shard-*.json --report faultcuda.sarif --report faultcuda.html

      - name: Annotate the pull request
        if: ${{ !cancelled() && hashFiles('faultcuda.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: faultcuda.sarif
          category: faultcuda

      - name: Keep the HTML report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: faultcuda-report
          path: faultcuda.html
