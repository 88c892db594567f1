name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: requirements/test.txt
      - run: scripts/test

  lowest-versions:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install the lowest version that pyproject.toml allows of each library
        run: |
          pip install uv
          uv pip install --system --resolution lowest-direct --editable '.[dask,parquet,zarr]'
          uv pip install --system $(grep -E '^(hypothesis|pytest|pytest-mpl)==' requirements/test.txt)
      - run: python -m pytest tests/io tests/series tests/cli tests/reconstruction --ignore tests/cli/test_study_commands.py
        env:
          OMP_NUM_THREADS: "1"
