#!/usr/bin/env bash
# Builds savegate-probe.jar, the same bytes every time. With --check, it compares instead of writing.
#
# usage: build.sh [--check]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
# shellcheck source=e2e/common.sh
. ../e2e/common.sh
export LC_ALL=C TZ=UTC

[[ $# -eq 0 || $* == --check ]] || die "usage: build.sh [--check]"
[[ $(javac -version 2>&1) == *"javac 17."* ]] || die "the probe is built with JDK 17; put its javac on PATH"
../e2e/tools.sh flink-1.20 flink-2.3 >&2

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

compile() {
  local home
  home=$(flink_home "$1")
  mkdir "$scratch/$1"
  # The path and classfile lints are about Flink's own jars.
  javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC --release 8 -g:source,lines -encoding UTF-8 -proc:none \
    -Xlint:all,-path,-classfile -Werror -classpath "$(echo "$home"/lib/flink-dist*.jar)" \
    -d "$scratch/$1" src/dev/savegate/probe/*.java
}

compile 1.20
compile 2.3
# Equal classes show that every method the probe calls has one signature in both versions.
diff -r "$scratch/1.20" "$scratch/2.3" || die "these classes link differently against Flink 1.20 and 2.3"

cp -R resources/. "$scratch/1.20"
# Uncompressed, as the output of zlib differs between its versions.
(cd "$scratch/1.20" && find . -type f | sort | cut -c3- |
  xargs jar --create --no-compress --no-manifest --date 2000-01-01T00:00:00Z --file "$scratch/probe.jar")

if [[ $# -eq 0 ]]; then
  cp "$scratch/probe.jar" savegate-probe.jar
else
  cmp -s "$scratch/probe.jar" savegate-probe.jar || die "savegate-probe.jar is not what its sources give; run probe/build.sh"
fi
