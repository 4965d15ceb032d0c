#!/usr/bin/env bash
# Builds savegate-probe.jar. With --check, it compares the jar's files with what the sources give.
# It must link in one way against Flink 1.18, 1.20, 2.3 and any other lines that are named.
#
# usage: build.sh [--check] [LINE...]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
# shellcheck source=e2e/common.sh
. ../e2e/common.sh
export LC_ALL=C TZ=UTC

check=
if [[ ${1:-} == --check ]]; then check=$1 && shift; fi
others=(1.18 2.3 "$@")
[[ $(javac -version 2>&1) == *"javac 17."* ]] || die "the probe is built with JDK 17; put its javac on PATH"
../e2e/tools.sh flink-1.20 "${others[@]/#/flink-}" >&2

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

compile() {
  local home sources=(src/dev/savegate/probe/*.java)
  home=$(flink_home "$1")
  mkdir -p "$scratch/$1/dev/savegate/probe"
  # The one class that 1.18 cannot link, and has no use for.
  if [[ $1 == 1.18 ]]; then
    cp "$scratch"/1.20/dev/savegate/probe/Artifacts.class "$scratch/$1/dev/savegate/probe"
    mapfile -t sources < <(printf '%s\n' "${sources[@]}" | grep -v /Artifacts.java)
  fi
  # The path and classfile lints are about Flink's own jars.
  javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC --release 8 -g:source,lines -encoding UTF-8 -proc:none \
    -Xlint:all,-path,-classfile -Werror -classpath "$(echo "$home"/lib/flink-dist*.jar):$scratch/$1" \
    -d "$scratch/$1" "${sources[@]}"
}

compile 1.20
for line in "${others[@]}"; do
  compile "$line"
  # Equal classes show that every method the probe calls has one signature in both versions.
  diff -r "$scratch/1.20" "$scratch/$line" || die "these classes link differently against Flink 1.20 and $line"
done

cp -R resources/. "$scratch/1.20"
if [[ -z $check ]]; then
  jar=$PWD/savegate-probe.jar
  (cd "$scratch/1.20" && find . -type f | sort | cut -c3- |
    xargs jar --create --no-manifest --date 2000-01-01T00:00:00Z --file "$jar")
else
  # By content, as the output of zlib differs between its versions.
  mkdir "$scratch/committed"
  (cd "$scratch/committed" && jar --extract) <savegate-probe.jar
  diff -rq "$scratch/1.20" "$scratch/committed" || die "savegate-probe.jar is not what its sources give; run probe/build.sh"
fi
