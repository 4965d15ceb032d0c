#!/usr/bin/env bash
# A good release, a silent loss caught, its fix, and a bad release taken back, narrated.
# It fails if any of them ends otherwise.
# `make demo` runs it inside stack.sh, which ends the controller along with the servers.
set -euo pipefail
savegate=$(realpath "${1:?usage: demo.sh SAVEGATE_BINARY}")
e2e=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=e2e/common.sh
. "$e2e/common.sh"
flink=${SAVEGATE_E2E_FLINK_2_3:?run this with make demo}
jar=$("$e2e/jobs/build.sh" 2.3)
cd "$(mktemp -d "$SAVEGATE_E2E_DIR/demo.XXXXXX")"

heading() { printf '\n== %s\n' "$*"; }
say() { printf '%s\n' "$*" | fold -s -w 100 | sed 's/^/   /'; }
indent() { sed 's/^/     /'; }

show() {
  echo "   \$ ${*/#"$savegate"/savegate}"
  "$@" | indent
}

fail() {
  tail -n 30 controller.log >&2
  kubectl get fju orders --output yaml >&2 || true
  die "$*"
}

# await WHAT COMMAND...
await() {
  local deadline=$((SECONDS + 180))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "gave up waiting for $1"
    sleep 0.3
  done
}

field() { kubectl get fju orders --output "jsonpath=$1"; }

# The committed lines, VERSION KEY NUMBER COUNT, in the order of the input.
output() { cat output/part-* 2>/dev/null | sort -n -k 3 || true; }

lines_from() { output | grep -c "^$1 " || true; }

has_written() { (($(lines_from "$1") >= $2)); }

await_more_from() { await "output from $1" has_written "$1" $(($(lines_from "$1") + 8)); }

describe_counts() { awk '{ print $1 " counted " $4 " for key " $2 }' | indent; }

# Every number once and in order, each with the count that an unbroken run would have reached.
check_output() {
  output | awk '$3 != NR - 1 || $4 != int($3 / 4) + 1 { print "wrong: " $0; exit 1 }' >&2 ||
    fail "the output has a gap, a duplicate or a reset"
}

# When Flink last changed the running job's state. A stop or a restart alters it.
running_since() {
  http "$flink/jobs/overview" | tr '{' '\n' | grep '"state":"RUNNING"' | grep '"name":"orders"' |
    grep -o '"last-modification":[0-9]*'
}

start_first_version() {
  local id
  id=$(http --form "jarfile=@$jar" "$flink/jars/upload" | sed 's|.*/\([^/"]*\.jar\)".*|\1|')
  http --max-time 120 --output /dev/null --header 'content-type: application/json' "$flink/jars/$id/run" \
    --data "{\"programArgsList\": [\"--name\", \"orders\", \"--output\", \"$PWD/output\"]}"
}

# write_manifest MORE_ARGS [MORE_SPEC]
write_manifest() {
  cat >orders.yaml <<END
apiVersion: savegate.dev/v1alpha1
kind: FlinkJobUpgrade
metadata: {name: orders}
spec:
  target:
    session: {url: "$flink", jobName: orders}
  from:
    jar: file://$jar
    args: [--name, orders, --output, $PWD/output]
  to:
    jar: file://$jar
    args: [--name, orders, --output, $PWD/output, $1]
  savepoint: {directory: "file://$PWD/savepoints"}
  confirm: {stableFor: 3s, watchFor: 10m, maxRestarts: 1}
END
  if [[ -n ${2:-} ]]; then echo "  $2" >>orders.yaml; fi
}

# Applies the manifest, prints each phase as it comes, and insists on the last one.
apply_and_expect() {
  local generation observed phase shown="" phases
  show kubectl apply -f orders.yaml
  generation=$(field '{.metadata.generation}')
  exec {phases}< <(exec kubectl get fju --field-selector metadata.name=orders --watch --request-timeout 5m \
    --output 'jsonpath={.status.observedGeneration} {.status.phase}{"\n"}')
  local watch=$!
  while read -r -u "$phases" observed phase; do
    [[ $observed == "$generation" && $phase != "$shown" ]] || continue
    shown=$phase
    echo "$phase" | indent
    case $phase in Succeeded | Refused | RolledBack | Failed) break ;; esac
  done
  kill "$watch" 2>/dev/null || true
  exec {phases}<&-
  [[ $shown == "$1" ]] || fail "the upgrade should have ended $1, not '$shown'"
}

# expect_refusal CODE
expect_refusal() {
  local since errors='.status.findings[?(@.severity=="Error")]'
  since=$(running_since)
  apply_and_expect Refused
  [[ " $(field "{$errors.code}") " == *" $1 "* ]] || fail "the refusal should have named $1"
  echo
  say "$(field "{range $errors}{.code}: {.message}{\"\\n\"}Fix: {.fix}{\"\\n\"}{end}")"
  await_more_from v2
  check_output
  [[ $(running_since) == "$since" ]] || fail "a refused upgrade interrupted the job"
  echo
  say "The job was never stopped, and it counts on:"
  output | awk '$2 == 0' | tail -n 1 | describe_counts
}

# show_handover VERSION
show_handover() {
  await_more_from "$1"
  check_output
  echo
  say "The count carries on, and no record is missing or doubled:"
  output | awk '$2 == 0' | grep -B 2 "^$1 " | sed -n 1,4p | describe_counts
}

heading "Setting up"
say "A real Kubernetes API server and a Flink 2.3 session cluster are running on loopback."
(cd "$e2e/.." && show kubectl apply --server-side -f crds)
kubectl wait --for condition=Established -f "$e2e/../crds" >/dev/null
controller=(controller --listen 127.0.0.1:0 --watch-interval 1s --allow file: --allow "$flink")
echo "   \$ savegate ${controller[*]} &"
"$savegate" "${controller[@]}" >controller.log 2>&1 &
say "Version v1 of the job 'orders' counts its input by key. Flink's UI shows it at $flink"
start_first_version
await_more_from v1
output | awk '$2 == 0' | tail -n 2 | describe_counts

heading "1. A good upgrade, to v2"
write_manifest "--version, v2"
show cat orders.yaml
apply_and_expect Succeeded
show "$savegate" inspect "$(field '{.status.savepoint.path}')"
show_handover v2

heading "2. A silent loss, caught"
say "v3 renames the state 'count' to 'seen'. Flink would accept it, and count from 1 again."
write_manifest "--version, v3, --state, seen"
expect_refusal StateRenamed

heading "3. The move that solves it"
say "The same v3, with the entry that the refusal printed."
write_manifest "--version, v3, --state, seen" "$(field '{.status.findings[0].fix}' | grep -o 'moveState: [^`]*')"
show tail -n 1 orders.yaml
apply_and_expect Succeeded
show_handover v3

heading "4. A bad release, taken back"
say "v4 passes every check, commits output, and then meets a record that it cannot take."
write_manifest "--version, v4, --state, seen, --crash-if, $PWD/poison"
apply_and_expect Succeeded
await_more_from v4
touch poison
show kubectl wait --for 'jsonpath={.status.phase}=RolledBack' fju/orders --timeout 3m || fail "v4 was not taken back"
say "$(field '{.status.conditions[?(@.type=="Ready")].message}')"
await_more_from v3
check_output
echo
say "v3 goes on from the state of v4, and no record is missing or doubled:"
output | awk '$2 == 0' | grep -A 2 '^v4 ' | tail -n 4 | describe_counts

heading "Done"
say "Every record was counted once, through three releases and a rollback. Cleaning up."
