name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        os: &systems [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: pypa/cibuildwheel@v3.2.1
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl

  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        os: *systems
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v5
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse
      - name: Install the wheel
        env:
          PYTHON: ${{ matrix.python }}
        run: |
          wheels=(wheelhouse/*-cp"${PYTHON/./}"-*.whl)
          python -m pip install "${wheels[0]}[test]"
      - name: Test it
        # With CI set, a missing Chromium or Graphviz would be a failure. `.ci/run` covers those tests.
        run: CI='' python -m pytest -q -n auto -rs
