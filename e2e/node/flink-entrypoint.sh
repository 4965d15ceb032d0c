#!/bin/bash
# The entry point of the test images. It takes the same commands and variables as that of Flink's own.
set -e
conf=${FLINK_CONF_DIR:-$FLINK_HOME/conf}

# Merges the "key: value" lines of FLINK_PROPERTIES into config.yaml.
configure() {
  local line options=()
  [[ -z $JOB_MANAGER_RPC_ADDRESS ]] || options+=("-Djobmanager.rpc.address=$JOB_MANAGER_RPC_ADDRESS")
  while read -r line; do
    if [[ $line =~ ^([^#:[:space:]]+):[[:space:]]*(.+)$ ]]; then
      options+=("-D${BASH_REMATCH[1]}=${BASH_REMATCH[2]}")
    fi
  done <<<"$FLINK_PROPERTIES"
  ((${#options[@]})) || return 0
  if [[ -w $conf/config.yaml ]]; then
    config-parser-utils.sh "$conf" "$FLINK_HOME/bin" "$FLINK_HOME/lib" "${options[@]}"
  else
    echo "$conf/config.yaml is read-only; FLINK_PROPERTIES is ignored" >&2
  fi
}

configure
case $1 in
  jobmanager | standalone-job | taskmanager) exec "$1.sh" start-foreground "${@:2}" ;;
  *) exec "$@" ;;
esac
