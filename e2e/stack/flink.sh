# shellcheck shell=bash
# A Flink session cluster of one TaskManager, sized for many tiny jobs on two cores.

# flink_config DIR REST_PORT: only addresses, directories and sizes differ from Flink's defaults.
flink_config() {
  # Jobs live for seconds, so the optimising compiler and a concurrent collector never pay off.
  # A benchmark needs that compiler, as uploads spend their time on checksums.
  local jvm="-XX:TieredStopAtLevel=${SAVEGATE_E2E_JIT_LEVEL:-1} -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC -XX:MetaspaceSize=256m"
  jvm+=" -XX:-UsePerfData -Djava.net.preferIPv4Stack=true -Djava.io.tmpdir=$1/tmp"
  cat <<END
env.java.opts.jobmanager: $jvm
env.java.opts.taskmanager: $jvm
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
rest.port: $2
jobmanager.rpc.address: 127.0.0.1
jobmanager.bind-host: 127.0.0.1
jobmanager.rpc.port: $(free_port)
jobmanager.memory.heap.size: 1g
jobmanager.memory.off-heap.size: 512m
jobmanager.memory.jvm-metaspace.size: 1g
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
taskmanager.numberOfTaskSlots: 48
taskmanager.memory.task.heap.size: 1g
taskmanager.memory.task.off-heap.size: 256m
taskmanager.memory.managed.size: 1536m
taskmanager.memory.network.min: 128m
taskmanager.memory.network.max: 128m
taskmanager.memory.jvm-metaspace.size: 1g
parallelism.default: 1
execution.checkpointing.dir: file://$1/checkpoints
execution.checkpointing.savepoint-dir: file://$1/savepoints
security.delegation.tokens.enabled: false
END
  if wanted s3; then
    cat <<END
s3.endpoint: $AWS_ENDPOINT_URL
s3.path.style.access: true
s3.access-key: $AWS_ACCESS_KEY_ID
s3.secret-key: $AWS_SECRET_ACCESS_KEY
END
  fi
}

# Flink 1.20 renamed these.
keys_of() {
  case $1 in
    1.1?) sed 's/^execution.checkpointing.dir/state.checkpoints.dir/; s/^execution.*savepoint-dir/state.savepoints.dir/' ;;
    *) cat ;;
  esac
}

# module_flags FILE: those that a release needs on Java 17. Flink 1.17 is older than that, and names none.
module_flags() {
  local flags
  flags=$(sed -n 's/^[ a-z.]*all: --add/--add/p' "$1")
  echo "env.java.opts.all: ${flags:-$(echo --add-opens=java.base/{sun.net.util,java.{lang,net,io,nio,util,util.concurrent}}=ALL-UNNAMED)}"
}

start_flink() {
  local dir=$SAVEGATE_E2E_DIR/flink-$1 home port file=config.yaml
  home=$(flink_home "$1")
  port=$(free_port)
  mkdir -p "$dir"/{conf,log,plugins,tmp}
  if [[ ! -f $home/conf/$file ]]; then file=flink-conf.yaml; fi
  {
    module_flags "$home/conf/$file"
    flink_config "$dir" "$port" | keys_of "$1"
    echo "${SAVEGATE_E2E_FLINK_CONFIG:-}"
  } >"$dir/conf/$file"
  cp "$home/conf/log4j-console.properties" "$dir/conf"
  if wanted s3 && [[ -d $SAVEGATE_TOOLS/jars/s3-$1 ]]; then
    mkdir "$dir/plugins/s3"
    cp -s "$SAVEGATE_TOOLS/jars/s3-$1"/*.jar "$dir/plugins/s3"
  fi

  start_flink_server "$1" jobmanager
  start_flink_server "$1" taskmanager
  publish "SAVEGATE_E2E_FLINK_${1/./_}" "http://127.0.0.1:$port"
}

start_flink_server() {
  local dir=$SAVEGATE_E2E_DIR/flink-$1 home
  home=$(flink_home "$1")
  use_jdk_on_path
  start_server "flink-$1-$2" env -u FLINK_LIB_DIR -u FLINK_OPT_DIR -u HADOOP_CLASSPATH \
    FLINK_HOME="$home" FLINK_CONF_DIR="$dir/conf" FLINK_PLUGINS_DIR="$dir/plugins" \
    FLINK_LOG_DIR="$dir/log" FLINK_PID_DIR="$dir/tmp" "$home/bin/$2.sh" start-foreground
}

has_taskmanager() { [[ $(http "$1/overview") == *'"taskmanagers":1'* ]]; }

await_flink() {
  local url=SAVEGATE_E2E_FLINK_${1/./_}
  await_server "flink-$1-jobmanager" has_taskmanager "${!url}"
}
