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
      - uses: actions/checkout@v7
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
      - uses: actions/checkout@v7
      - uses: actions/cache@v5
        with:
          path: ~/.cache/roneo/toolchains/*/toolchain.whl
          key: toolchain-${{ hashFiles('targets/toolchain.toml') }}
      - run: ci/build-twice.sh "$ARCHIVE"
      - run: ci/conform.sh "$ARCHIVE"
      # An artifact keeps no permissions, but a tar file in it keeps the runner's execute bit.
      - run: tar -czf "$ARCHIVE.tar.gz" -C target/dist "$ARCHIVE"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: ${{ matrix.target }}.tar.gz
          if-no-files-found: error

  gcc:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - run: cargo xtask test gcc
