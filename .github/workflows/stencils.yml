name: stencils

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  targets:
    runs-on: ubuntu-24.04
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: echo "names=$(ci/list-targets.sh)" >> "$GITHUB_OUTPUT"

  archive:
    needs: targets
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(needs.targets.outputs.names) }}
    env:
      ARCHIVE: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/roneo/toolchains/*/toolchain.whl
          key: toolchain-${{ hashFiles('targets/toolchain.toml') }}
      - run: ci/build-twice.sh "$ARCHIVE"
      - run: ci/conform.sh "$ARCHIVE"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: target/dist/${{ matrix.target }}
          if-no-files-found: error

  gcc:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: cargo xtask test gcc
