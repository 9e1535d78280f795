#!/usr/bin/env bash
# Proves that each way of installing the committed tree does its job, outside the checkout and from an empty cache.
# Usage: ci/install.sh [pip] [uv] [wheel] [sdist] [pip_git] [git] [cli] [package] [crlf]; all by default.
# Builds are unoptimised, to save time.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset RONEO_STENCILS
export RONEO_CACHE=${INSTALL_CACHE:-$work/cache} CARGO_TARGET_DIR=${INSTALL_TARGET:-$work/target}
export CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false MATURIN_PEP517_ARGS="--profile dev"
git clone --quiet "$root" source
source/ci/install-packages.sh --emulators

# Runs the first program in a new crate. Standard input gives its manifest's dependencies.
new_crate() {
  mkdir -p "$1/src"
  cp source/ci/newcomer/main.rs "$1/src"
  { printf '[package]\nname = "first"\nedition = "2024"\n[workspace]\n[dependencies]\n'; cat; } > "$1/Cargo.toml"
  cargo run --quiet --manifest-path "$1/Cargo.toml" -- "$work/first.img"
}

# Runs one of the tools that people install with.
tool() {
  [ -d tools ] || { python3 -m venv tools && tools/bin/pip install --quiet build uv; }
  "tools/bin/$1" "${@:2}"
}

# Uses the package in an environment. With no cache and no program but the emulator, it has only its own archives.
use_package() (
  mkdir "$1/trial" && cd "$1/trial"
  ln -s "$(command -v qemu-system-arm)" .
  alone() { PATH=$PWD RONEO_CACHE=$work/none "../bin/$1" "${@:2}"; }
  alone python -I "$work/source/ci/newcomer/first.py"
  alone python -I "$work/source/ci/newcomer/controller.py" "$work/source/README.md"
  alone roneo verify --all > /dev/null
  echo '[0.25]' | alone roneo run controller.img --on qemu | grep -F 0.5
  alone python -m roneo runner
  cmp roneo_device.c "$work/source/runner/device/roneo_device.c"
  cmp roneo_device.h ../lib/python*/site-packages/roneo/device/roneo_device.h
  [ ! -e "$work/none" ]
  grep -E '^Tag: cp311-abi3-manylinux' ../lib/python*/site-packages/roneo-*.dist-info/WHEEL
)

# Runs `pip install` in a new, activated environment, for someone who lets pip touch no other.
pip_install() {
  python3 -m venv "$1"
  (
    # shellcheck source=/dev/null
    . "$1/bin/activate"
    cd source
    PIP_REQUIRE_VIRTUALENV=true pip install --quiet "$2"
  )
  use_package "$1"
}

# Makes the next build of the package fetch the toolchain, whatever ran before.
forget_toolchain() {
  local archive
  archive=$(grep -A3 -F '[archives.cortex-m0]' source/stencil-db/stencils.lock | grep -oE '[0-9a-f]{64}')
  rm -rf "$RONEO_CACHE/toolchains" "$RONEO_CACHE/archives/$archive.a"
}

prove_pip() {
  forget_toolchain
  pip_install by-pip .
  [ -d "$RONEO_CACHE/toolchains" ]
}

prove_uv() {
  forget_toolchain
  tool uv venv --quiet --python python3 by-uv
  # The environment has no pip, and hides every other Python.
  mkdir hidden
  ln -s /bin/false hidden/python3 && ln -s /bin/false hidden/pip
  VIRTUAL_ENV=$work/by-uv PATH=$work/by-uv/bin:$work/hidden:$PATH tool uv pip install --quiet --no-cache ./source
  [ -d "$RONEO_CACHE/toolchains" ]
  use_package by-uv
}

# As the release does it: from archives that another machine built.
prove_wheel() {
  (cd source && cargo xtask dist --quiet --out "$work/archives" > /dev/null)
  RONEO_STENCILS=$work/archives RONEO_CACHE=$work/none source/ci/wheel.sh wheel
  pip_install from-wheel "$work"/wheel/*.whl
}

prove_sdist() {
  tool python -m build --sdist --outdir sdist source
  pip_install from-sdist "$work"/sdist/*.tar.gz
}

prove_pip_git() {
  pip_install from-git "git+file://$work/source"
}

prove_git() {
  new_crate by-git <<< "roneo = { git = \"file://$work/source\" }"
}

prove_cli() {
  [ -f first.img ] || prove_git
  cargo install --quiet --debug --root cli --git "file://$work/source" roneo-cli
  cli/bin/roneo build-stencils --target cortex-m3
  cli/bin/roneo verify --target cortex-m3
  echo '{"x": 9}' | cli/bin/roneo run first.img | grep -F '"y":4'
}

prove_package() {
  local crate name
  local published=(roneo roneo-{types,machine,ir,builder,library,lower,backend,targets,templates,musl,stencil-db,runner})
  (cd source && cargo package --quiet --no-verify "${published[@]/#/--package=}")
  mkdir crates
  {
    printf 'roneo = "*"\n[patch.crates-io]\n'
    for name in "${published[@]}"; do
      crate=$(basename "$CARGO_TARGET_DIR/package/$name"-[0-9]*.crate .crate)
      tar -xzf "$CARGO_TARGET_DIR/package/$crate.crate" -C crates
      echo "$name = { path = \"../crates/$crate\" }"
    done
  } > dependencies.toml
  # The archive must follow from the packaged sources, so one that another stage built may not serve.
  rm -rf "$RONEO_CACHE/archives"
  new_crate by-package < dependencies.toml
}

prove_crlf() {
  git -c core.autocrlf=true clone --quiet "$root" crlf
  grep -q $'\r' crlf/targets/cpus/cortex-m4f.toml
  rm -rf "$RONEO_CACHE/archives"
  (cd crlf && cargo xtask build-stencils --target cortex-m4f)
}

[ $# -gt 0 ] || set -- pip uv wheel sdist pip_git git cli package crlf
for way in "$@"; do
  "prove_$way"
  echo "== $way works"
done
