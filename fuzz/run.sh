#!/usr/bin/env bash
# usage: run.sh SECONDS [TARGET...]    Runs each target for that long. Default: all of them.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
seconds=$1
shift
cargo fuzz --version >/dev/null 2>&1 || { echo "error: run 'cargo install cargo-fuzz' first" >&2 && exit 1; }

# There is no unsafe code for a sanitizer to watch, and without one stable Rust will do.
fuzz() { cargo fuzz "$1" --fuzz-dir . --target-dir target --sanitizer none --codegen-units 16 "${@:2}"; }

fuzz build
(($#)) || mapfile -t all < <(cargo fuzz list --fuzz-dir .)
for target in "${@:-${all[@]}}"; do
  seeds=seeds/$target
  [[ -d $seeds ]] || seeds=../tests/fixtures
  mkdir -p "corpus/$target"
  # The limit on address space also catches a large allocation that is never touched.
  (ulimit -v 2097152 && fuzz run "$target" "corpus/$target" "$seeds" -- \
    -max_total_time="$seconds" -max_len=32768 -timeout=5 -rss_limit_mb=512 -verbosity=0 -print_funcs=0 -print_final_stats=1)
done
