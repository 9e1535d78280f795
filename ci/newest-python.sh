#!/usr/bin/env bash
# Runs the Python tests on the newest Python that conda-forge has, with the newest packages. It needs micromamba.
# Its arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-$PWD/target}
environment=$target/newest-python

ci/install-packages.sh --emulators
rm -rf "$environment"
micromamba create --yes --quiet --prefix "$environment" --override-channels --channel conda-forge python pip
export PATH="$environment/bin:$PATH"
# The pinned versions may have no wheels for it.
sed 's/==.*//' reference/requirements.txt > "$environment/requirements.txt"
PIP_REQUIRE_VIRTUALENV=false python -m pip install --quiet --no-compile --root-user-action ignore \
  --requirement "$environment/requirements.txt"

# With the examples, the crates have the features that they have in the tests, and none is compiled twice.
cargo build --workspace --lib --examples --quiet
install "$target/debug/lib_native.so" python/roneo/_native.abi3.so
python --version
python -m pytest --quiet "$@"
