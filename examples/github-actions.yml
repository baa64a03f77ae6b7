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
  security-events: write # to upload SARIF
  actions: read # the upload needs this too in a private repository

jobs:
  sweep:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install the project, with faultcuda among its test dependencies
        run: pip install -e ".[test]" pytest-xdist

      - name: Fail each CUDA call in turn
        run: >
          pytest -n auto --faultcuda-sweep --faultcuda-device=sim
          --faultcuda-baseline=faultcuda-baseline.json
          --faultcuda-report=faultcuda.sarif --faultcuda-report=faultcuda.html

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
