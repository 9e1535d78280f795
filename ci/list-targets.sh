#!/usr/bin/env bash
# Prints the name of every target file as a JSON array, for a workflow's matrix.
set -euo pipefail
cd "$(dirname "$0")/../targets/cpus"

files=(*.toml)
names=$(printf '"%s",' "${files[@]%.toml}")
echo "[${names%,}]"
