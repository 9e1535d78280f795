#!/usr/bin/env bash
# Shows that archives built by GCC give the pinned archives' bits, on the host and on one cross target.
set -euo pipefail
cd "$(dirname "$0")/.."

ci/install-packages.sh gcc gcc-arm-none-eabi qemu-system-arm
selection=(--toolchain gcc --target native --target cortex-m4f)
# This lock is local, and follows whatever GCC and sources are here.
cargo xtask build-stencils "${selection[@]}" --update-lock
cargo xtask conform "${selection[@]}"
