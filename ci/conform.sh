#!/usr/bin/env bash
# Writes a target's folder in target/dist, and runs every stencil of the archive in it on its own architecture.
set -euo pipefail
target=${1:?usage: ci/conform.sh TARGET}
cd "$(dirname "$0")/.."

ci/install-packages.sh --emulators
cargo xtask dist --target "$target"
cargo xtask conform --target "$target" --out target/dist
(cd target/dist && sha256sum --check --quiet SHA256SUMS)
