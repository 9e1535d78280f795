#!/usr/bin/env bash
# Adds the names that this machine's standard C headers take to the lists that exports avoid.
set -euo pipefail
cd "$(dirname "$0")/.."
export LC_ALL=C
lists=runner/src/export/c_library
headers=$PWD/runner/tests/runner/standard_headers.h
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for compiler in "gcc -xc -std=gnu2x" "g++ -xc++ -std=gnu++17" "clang-19 -xc -std=gnu23 -ferror-limit=0" \
  "arm-none-eabi-gcc -xc -std=gnu2x" "aarch64-linux-gnu-gcc -xc -std=gnu2x"; do
  read -ra compile <<< "$compiler -D_GNU_SOURCE -w"
  "${compile[@]}" -E -dM "$headers" > "$work/defined"
  sed -nE 's/^#define (\w+)( .*|$)/\1/p' "$work/defined" >> "$work/macros"
  sed -nE 's/^#define (\w+)\(.*/\1/p' "$work/defined" >> "$work/declared"
  "${compile[@]}" -M "$headers" | grep -oP '/include(-fixed)?/\K\w+(?=\.h\b)' >> "$work/headers"

  # A word of the headers is taken if it cannot name a new type. Line n tries word n, with no macro in the way.
  "${compile[@]}" -E -P "$headers" > "$work/text"
  grep -oP '\b[A-Za-z]\w*' "$work/text" | sort -u > "$work/words"
  { cat "$work/text"; echo '#line 1 "words"'; sed 's/.*/typedef struct & { int member; } &;/' "$work/words"; } > "$work/trial"
  "${compile[@]}" -fsyntax-only "$work/trial" 2> "$work/errors" || true
  grep -oP '^words:\K\d+(?=:\d+: error)' "$work/errors" | sed 's/$/p/' | sed -nf - "$work/words" >> "$work/declared"
done

for list in macros declared headers; do
  # Names that start with `_` are never an export's. Those of system calls come with every kernel, and have a rule.
  cat "$lists/$list.txt" "$work/$list" | tr ' ' '\n' | grep -P '^(?!SYS_)[A-Za-z]' | sort -u | xargs | fold -sw 120 |
    sed 's/ $//' > "$work/merged"
  mv "$work/merged" "$lists/$list.txt"
done
