name: release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - run: .ci/run

  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - run: ci/install.sh

  newest-python:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - run: ci/newest-python.sh

  # Archives are the same for every operating system, so they are built once.
  archives:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - run: cargo xtask dist
      # An artifact keeps no permissions, but a tar file in it keeps the runners' execute bit.
      - run: tar -czf archives.tar.gz -C target dist
      - uses: actions/upload-artifact@v7
        with:
          name: archives
          path: archives.tar.gz
          if-no-files-found: error

  wheel:
    needs: archives
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-26, windows-2025]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v8
        with:
          name: archives
      - run: tar -xzf archives.tar.gz
      - run: ci/wheel.sh wheel
        env:
          RONEO_STENCILS: ${{ github.workspace }}/dist
      - run: pip install wheel/*.whl && python -I ci/newcomer/first.py && roneo verify --all
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.os }}
          path: wheel/*.whl
          if-no-files-found: error
