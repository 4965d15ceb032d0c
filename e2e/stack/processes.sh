# shellcheck shell=bash
# Starting, awaiting and ending the stack's servers.

# Below the kernel's ephemeral range, so no outgoing connection takes the port before its server does.
free_port() {
  local port
  while true; do
    port=$((20000 + RANDOM % 12000))
    if ! grep -qs ":$(printf %04X $port) " /proc/net/tcp /proc/net/tcp6 &&
      ! grep -qsx $port "$SAVEGATE_E2E_DIR/ports"; then
      echo $port | tee -a "$SAVEGATE_E2E_DIR/ports"
      return
    fi
  done
}

# Tells a live process from a later one with the same pid. Prints nothing once it has ended.
start_time() {
  local stat fields
  { stat=$(<"/proc/$1/stat"); } 2>/dev/null || return 0
  read -ra fields <<<"${stat##*) }"
  if [[ ${fields[0]} != Z ]]; then echo "${fields[19]}"; fi
}

# start_server NAME COMMAND...
start_server() {
  (cd "$SAVEGATE_E2E_DIR" && exec setsid "${@:2}") </dev/null >"$SAVEGATE_E2E_DIR/logs/$1.log" 2>&1 &
  echo "$1 $! $(start_time $!)" >>"$SAVEGATE_E2E_DIR/pids"
  disown
}

is_running() { [[ -n $2 && $(start_time "$1") == "$2" ]]; }

die_with_log() {
  tail -n 40 "$SAVEGATE_E2E_DIR/logs/$1.log" >&2
  die "$1 $2; the end of its log is above"
}

# await_server NAME COMMAND...: waits until the command succeeds.
await_server() {
  local deadline=$((SECONDS + 240)) name pid started
  until "${@:2}" >/dev/null 2>&1; do
    while read -r name pid started; do
      is_running "$pid" "$started" || die_with_log "$name" "exited"
    done <"$SAVEGATE_E2E_DIR/pids"
    ((SECONDS < deadline)) || die_with_log "$1" "was not ready in four minutes"
    sleep 0.5
  done
}

# Their state is thrown away, so there is nothing to gain from a graceful stop.
# kill_servers PATTERN
kill_servers() {
  local name pid started
  while read -r name pid started; do
    [[ $name =~ $1 ]] || continue
    if is_running "$pid" "$started"; then kill -KILL -- "-$pid" "$pid" 2>/dev/null || true; fi
    for _ in {1..100}; do
      is_running "$pid" "$started" || break
      sleep 0.1
    done
  done <"$SAVEGATE_E2E_DIR/pids"
}
