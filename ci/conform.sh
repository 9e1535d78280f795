#!/usr/bin/env bash
# Writes a target's folder in target/dist, and runs every stencil of the archive in it on its own architecture.
set -euo pipefail
target=${1:?usage: ci/conform.sh TARGET}
cd "$(dirname "$0")/.."

ci/install-packages.sh qemu-user qemu-system-arm
cargo xtask dist --target "$target"
# A hosted machine may lack AVX-512, which nothing emulates. The log then says that x86_64-v4 did not run.
cargo xtask conform --target "$target" --out target/dist --allow-not-run
(cd target/dist && sha256sum --check --quiet SHA256SUMS)
