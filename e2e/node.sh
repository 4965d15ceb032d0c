#!/usr/bin/env bash
# A Kubernetes cluster that runs real pods, with the test images and an S3 server in it.
set -euo pipefail
e2e=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=e2e/common.sh
. "$e2e/common.sh"

usage() {
  cat >&2 <<'END'
usage: node.sh run COMMAND...    start, run the command, stop
       node.sh up                start, and print the variable to eval
       node.sh exec COMMAND...   run the command on the node that SAVEGATE_E2E_NODE names
       node.sh down              stop that node
       node.sh check             say why no node can start here, and fail; or say nothing

To use a throwaway cluster of one node instead, set SAVEGATE_E2E_KUBECONFIG to its kubeconfig, and
SAVEGATE_E2E_IMPORT to the command that loads an image archive, such as "kind load image-archive".
With SAVEGATE_E2E_KEEP=1 the directory, and so every log, is kept after the stop.
END
  exit 2
}

obstacle() {
  local program
  have apt-get || echo "the images and the container runtime are made from Debian packages, and there is no apt-get"
  if [[ -n ${SAVEGATE_E2E_KUBECONFIG:-} ]]; then
    [[ -r $SAVEGATE_E2E_KUBECONFIG ]] || echo "SAVEGATE_E2E_KUBECONFIG names no readable file"
    [[ -n ${SAVEGATE_E2E_IMPORT:-} ]] || echo "SAVEGATE_E2E_KUBECONFIG is set, but SAVEGATE_E2E_IMPORT is not"
  elif ((EUID != 0)); then
    echo "the node needs root"
  elif [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    echo "the node needs cgroup v1, and this machine has v2"
  elif ! unshare --net --mount --pid --cgroup --fork true 2>/dev/null; then
    echo "the node needs to create namespaces, which is not permitted here"
  else
    for program in ip sysctl nsenter findmnt; do
      have $program || echo "the node needs $program: install iproute2, procps and util-linux"
    done
  fi
}

check() {
  local reasons
  reasons=$(obstacle)
  [[ -z $reasons ]] || die "$reasons. e2e/node.sh --help says how to use a cluster such as kind's instead."
}

is_our_own() { [[ -d $SAVEGATE_E2E_NODE/node ]]; }

cluster() { "$e2e/node/cluster.sh" "$SAVEGATE_E2E_NODE/node" "$@"; }

on_node() {
  local command=(env SAVEGATE_E2E_DIR="$SAVEGATE_E2E_NODE" KUBECACHEDIR="$SAVEGATE_E2E_NODE/kubernetes/cache"
    KUBECONFIG="$SAVEGATE_E2E_NODE/kubernetes/kubeconfig" "$@")
  if is_our_own; then
    # With digests, as a registry would give them.
    SAVEGATE_E2E_IMPORT="ctr --namespace k8s.io images import --digests --base-name localhost/flink" \
      cluster run "${command[@]}"
  else
    "${command[@]}"
  fi
}

up() {
  check
  "$e2e/tools.sh" kubernetes helm s3 flink-1.20 flink-2.3 images python
  SAVEGATE_E2E_NODE=$(mktemp -d -t savegate-node.XXXXXX)
  mkdir "$SAVEGATE_E2E_NODE/kubernetes"
  trap down EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM

  local config=${SAVEGATE_E2E_KUBECONFIG:-$SAVEGATE_E2E_NODE/node/data/kubeconfig}
  if [[ -z ${SAVEGATE_E2E_KUBECONFIG:-} ]]; then
    "$e2e/tools.sh" node
    echo "Starting a node in $SAVEGATE_E2E_NODE"
    cluster up
  fi
  # A copy, so that a later change of context cannot point the tests at another cluster.
  (umask 077 && kubectl config view --kubeconfig "$config" --minify --flatten >"$SAVEGATE_E2E_NODE/kubernetes/kubeconfig")

  echo "Loading the images"
  on_node "$e2e/node/images.sh" base
  on_node kubectl apply -f "$e2e/node/services.yaml" >/dev/null
  on_node "$e2e/node/images.sh" flink 1.20
  on_node "$e2e/node/images.sh" flink 2.3
  on_node kubectl --namespace savegate-e2e rollout status deployment/services --timeout 3m >/dev/null
}

need_node() { [[ -d ${SAVEGATE_E2E_NODE:-}/kubernetes ]] || die "SAVEGATE_E2E_NODE does not name a node"; }

down() {
  need_node
  trap '' HUP INT TERM
  if is_our_own; then cluster down; fi
  rm -r "$SAVEGATE_E2E_NODE/kubernetes"
  if [[ -n ${SAVEGATE_E2E_KEEP:-} ]]; then
    echo "Kept $SAVEGATE_E2E_NODE" >&2
  else
    rm -rf --one-file-system "$SAVEGATE_E2E_NODE"
  fi
}

case ${1:-} in
  check) check ;;
  up)
    up >&2
    trap - EXIT
    printf 'export SAVEGATE_E2E_NODE=%q\n' "$SAVEGATE_E2E_NODE"
    ;;
  down) down ;;
  exec | run)
    (($# >= 2)) || usage
    if [[ $1 == run ]]; then up >&2; else need_node; fi
    on_node "${@:2}"
    ;;
  *) usage ;;
esac
