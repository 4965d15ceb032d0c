#!/usr/bin/env bash
# Prints the path of the earlier Savegate that tests/e2e/takeover takes over from. The first call
# builds it from this repository's history into $SAVEGATE_TOOLS.
set -euo pipefail
e2e=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=e2e/common.sh
. "$e2e/common.sh"

commit=abc0b3fcff94bf87d65910cc60ddf310f5b5f4a1
binary=$SAVEGATE_TOOLS/released/savegate-${commit:0:7}

# Copied, not shared: cargo would take the two versions of this crate for one.
borrow_dependencies() {
  local compiled=${CARGO_TARGET_DIR:-$e2e/../target}/debug
  [[ -d $compiled/deps ]] || return 0
  mkdir -p "$1/debug"
  # The POSIX format keeps the fractions of a second, which cargo compares.
  tar -C "$compiled" --format posix --exclude 'savegate*' --exclude 'libsavegate*' --exclude 'e2e-*' \
    -cf - .fingerprint build deps | tar -C "$1/debug" -xf -
}

build() {
  git -C "$e2e/.." cat-file -e "$commit^{commit}" 2>/dev/null ||
    die "the takeover tests need commit ${commit:0:7}, which this clone lacks; run git fetch --unshallow"
  echo "Building Savegate ${commit:0:7}"
  scratch=$(mktemp -d "$binary.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  git -C "$e2e/.." archive "$commit" | tar -C "$scratch" -xf -
  borrow_dependencies "$scratch/target"
  (cd "$scratch" && CARGO_INCREMENTAL=0 cargo build --locked --bin savegate --target-dir target)
  mv "$scratch/target/debug/savegate" "$binary"
}

mkdir -p "${binary%/*}"
exec 9>"$binary.lock"
flock 9
[[ -x $binary ]] || build >&2
echo "$binary"
