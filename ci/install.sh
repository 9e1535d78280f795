#!/usr/bin/env bash
# Proves that each way of installing the committed tree does its job, outside the checkout and from an empty cache.
# Usage: ci/install.sh [git] [cli] [package] [crlf] [sdist] [wheel] [pip_git]; all by default. Builds are unoptimised, to save time.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset RONEO_STENCILS
export RONEO_CACHE=${INSTALL_CACHE:-$work/cache} CARGO_TARGET_DIR=${INSTALL_TARGET:-$work/target}
export CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false MATURIN_PEP517_ARGS="--profile dev"
git clone --quiet "$root" source

# Runs the first program in a new crate. Standard input gives its manifest's dependencies.
new_crate() {
  mkdir -p "$1/src"
  cp source/ci/newcomer/main.rs "$1/src"
  { printf '[package]\nname = "first"\nedition = "2024"\n[workspace]\n[dependencies]\n'; cat; } > "$1/Cargo.toml"
  cargo run --quiet --manifest-path "$1/Cargo.toml" -- "$work/first.img"
}

# Installs a distribution in a new environment. With no cache and no programs to run, it has only its own archives.
new_environment() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet "$2"
  PATH=/nowhere RONEO_CACHE=$work/none "$1/bin/python" -I source/ci/newcomer/first.py
  [ ! -e "$work/none" ]
}

build_distribution() {
  [ -d tools ] || { python3 -m venv tools && tools/bin/pip install --quiet build; }
  tools/bin/python -m build "$@" source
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
  local published=(roneo roneo-{types,targets,templates,musl,stencil-db,runner})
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

prove_sdist() {
  build_distribution --sdist --outdir sdist
  new_environment from-sdist sdist/*.tar.gz
}

prove_wheel() {
  build_distribution --wheel --outdir wheel
  new_environment from-wheel wheel/*.whl
}

prove_pip_git() {
  new_environment from-git "git+file://$work/source"
}

[ $# -gt 0 ] || set -- git cli package crlf sdist wheel pip_git
for way in "$@"; do
  "prove_$way"
  echo "== $way works"
done
