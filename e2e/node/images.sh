#!/usr/bin/env bash
# Builds images without Docker or a registry, and hands each archive to $SAVEGATE_E2E_IMPORT.
#
#   images.sh base                localhost/pause:1, localhost/busybox:1, localhost/services:1
#   images.sh flink 1.20|2.3      localhost/flink:VERSION-v1 and -v2, whose jobs write "v1" and "v2"
#                                 -table and -table-next, which have those jars in the place of the counter's
#                                 and for 2.3 also -python, which is -v1 with Python and PyFlink
#   images.sh relay 1.20|2.3      localhost/flink:VERSION-relay, whose job reads and writes Kafka
#   images.sh controller BINARY   localhost/savegate:DIGEST, which it prints
set -euo pipefail
umask 022
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=e2e/common.sh
. "$here/../common.sh"
# shellcheck source=e2e/node/layers.sh
. "$here/layers.sh"

read -ra import <<<"${SAVEGATE_E2E_IMPORT:?run this through e2e/node.sh}"
cache=$SAVEGATE_TOOLS/images
mkdir -p "$cache"
work=$(mktemp -d -p "$cache" work.XXXXXX)
trap 'rm -rf "$work"' EXIT
mkdir "$work/archive"

digest() { openssl dgst -sha256 -r "$@" | cut -d' ' -f1; }

# pack NAME COMMAND...: lets the command fill $root, and makes that $work/NAME.tar.
pack() {
  local root=$work/$1
  mkdir "$root"
  "${@:2}"
  # /opt/flink belongs to the user flink, and all else to root.
  local options=(-C "$root" --sort=name --mtime=@0 --numeric-owner)
  tar "${options[@]}" --owner=0 --group=0 --anchored --exclude ./opt/flink -cf "$work/$1.tar" .
  if [[ -d $root/opt/flink ]]; then
    tar "${options[@]}" --owner=9999 --group=9999 -rf "$work/$1.tar" ./opt/flink
  fi
  digest "$work/$1.tar" >"$work/$1.sha256"
}

# layer NAME [ARG...]: packs what NAME_files makes, unless it did so before for the same code and files.
layer() {
  local kept
  kept=$cache/$1-$({ declare -f "$1_files" && stat -Lc '%n %s %Y' /bin/bash "${@:2}"; } | digest | cut -c1-12)
  if [[ ! -e $kept.sha256 ]]; then
    pack "$1" "$1_files" "${@:2}"
    mv "$work/$1.tar" "$kept.tar"
    mv "$work/$1.sha256" "$kept.sha256"
  fi
  ln -sf "$kept.tar" "$work/$1.tar"
  ln -sf "$kept.sha256" "$work/$1.sha256"
}

# image REFERENCE CONFIG LAYER...: adds an image to the archive, in the format of `docker save`.
image() {
  local layers=("${@:3}") config=${1//[^a-z0-9]/-}.json
  cd "$work"
  cat "${layers[@]/%/.sha256}" | jq -Rn --argjson config "$2" \
    '{architecture: "amd64", os: "linux", $config, rootfs: {type: "layers", diff_ids: ["sha256:" + inputs]}}' \
    >"archive/$config"
  jq -n --arg tag "$1" --arg config "$config" '{Config: $config, RepoTags: [$tag], Layers: $ARGS.positional}' \
    --args "${layers[@]/%/.tar}" >>entries
  ln -srf -t archive "${layers[@]/%/.tar}"
}

# flink_image TAG LABEL LAYER...
flink_image() {
  image "localhost/flink:$1" '{
    "Entrypoint": ["/docker-entrypoint.sh"], "User": "9999:9999", "WorkingDir": "/opt/flink",
    "Env": ["PATH=/opt/flink/bin:/opt/java/openjdk/bin:/opt/python/bin:/usr/bin:/bin", "FLINK_HOME=/opt/flink",
            "JAVA_HOME=/opt/java/openjdk", "JOB_VERSION='"$2"'"]}' busybox java flink "${@:3}"
}

# flink_layers VERSION PACKAGE...
flink_layers() {
  local home package
  home=$(flink_home "$1")
  layer busybox
  layer java "$(command -v jlink)"
  layer flink "$home" "$SAVEGATE_TOOLS/jars/s3-$1"/*.jar
  for package in "${@:2}"; do
    pack "$package" job_files "$here/flink-entrypoint.sh" "$("$here/../jobs/build.sh" "$1" "$package")"
  done
}

controller_files() { "$here/../../packaging/image-root.sh" "$1" "$root"; }

case ${1:-}:$# in
  base:1)
    layer pause
    layer busybox
    layer services "$(command -v minio)"
    image localhost/pause:1 '{"Entrypoint": ["/pause"], "User": "65535:65535"}' pause
    image localhost/busybox:1 '{"Cmd": ["sh"], "Env": ["PATH=/bin"]}' busybox
    image localhost/services:1 '{"Env": ["PATH=/bin"]}' busybox services
    ;;
  flink:2)
    flink_layers "$2" counter table table-next
    flink_image "$2-v1" v1 counter
    flink_image "$2-v2" v2 counter
    flink_image "$2-table" v1 table
    flink_image "$2-table-next" v2 table-next
    if [[ $2 == 2.3 ]]; then
      layer python "$SAVEGATE_TOOLS/python"
      flink_image "$2-python" v1 python counter
    fi
    ;;
  relay:2)
    flink_layers "$2" relay
    flink_image "$2-relay" v1 relay
    ;;
  controller:2)
    pack controller controller_files "$2"
    reference=localhost/savegate:$(cut -c1-12 "$work/controller.sha256")
    # As in the Dockerfile.
    image "$reference" '{
      "Entrypoint": ["savegate"], "Cmd": ["--help"], "User": "65532:65532", "Env": ["PATH=/usr/local/bin"]}' controller
    echo "$reference"
    ;;
  *) die "usage: images.sh base | flink VERSION | relay VERSION | controller BINARY" ;;
esac

jq --slurp . entries >archive/manifest.json
(cd archive && tar --dereference --hard-dereference -cf ../archive.tar -- *)
"${import[@]}" "$work/archive.tar" >"$work/import.log" 2>&1 || die "${import[*]} failed: $(<"$work/import.log")"
