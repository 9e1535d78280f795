#!/usr/bin/env bash
# Builds a target from two empty caches, in unlike surroundings, and compares the archives.
set -euo pipefail
target=${1:?usage: ci/build-twice.sh TARGET}
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cargo xtask build-stencils --target "$target" --cache "$work/cache" --out "$work/first"
LC_ALL=C TZ=Asia/Kathmandu cargo xtask build-stencils --target "$target" --jobs 1 \
  --cache "$work/autre café" --out "$work/second"
cmp "$work"/first/*.a "$work"/second/*.a
cargo xtask verify --target "$target" --out "$work/second"
