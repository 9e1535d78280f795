#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing. `--emulators` names those that run other CPUs' code.
set -euo pipefail

if [ "${1:-}" = --emulators ]; then
  read -ra packages <<< "$(grep -E 'qemu|bochs' "$(dirname "$0")/../xtask/tools.txt" | grep -v '^#' | cut -d' ' -f2- | xargs)"
  set -- "${packages[@]}"
fi

missing=()
for package in "$@"; do
  dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0
as_root=(env)
[ "$(id -u)" = 0 ] || as_root=(sudo)
"${as_root[@]}" apt-get update
"${as_root[@]}" apt-get install --yes --no-install-recommends "${missing[@]}"
