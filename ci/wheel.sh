#!/usr/bin/env bash
# Builds the wheel to release into a folder, and checks it as PyPI would. On Linux it needs only glibc 2.17.
set -euo pipefail
folder=${1:?usage: ci/wheel.sh FOLDER}
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python3 -m venv "$work/tools"
export PATH="$work/tools/bin:$work/tools/Scripts:$PATH"
pip install --quiet twine
if [ "$(uname)" = Linux ]; then
  # Zig links against an old glibc's symbols, on any machine.
  pip install --quiet auditwheel "ziglang==$(sed -n 's/^release = "\(.*\)"/\1/p' "$root/targets/toolchain.toml")"
  # Its program is named in full, since build isolation hides its package.
  CARGO_ZIGBUILD_ZIG_PATH=$(python -c 'import ziglang; print(ziglang.__path__[0])')/zig
  export CARGO_ZIGBUILD_ZIG_PATH MATURIN_PEP517_ARGS="${MATURIN_PEP517_ARGS:-} --zig --compatibility manylinux2014"
fi
pip wheel --no-deps --wheel-dir "$folder" "$root"

twine check --strict "$folder"/*.whl
if [ "$(uname)" = Linux ]; then
  auditwheel show "$folder"/*.whl | tr '\n' ' ' | grep -E 'platform tag: +"manylinux_2_17_'
fi
