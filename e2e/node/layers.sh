# shellcheck shell=bash disable=SC2154
# What the images hold. Each *_files function fills $root, which images.sh packs as a layer.

# Copies the shared libraries that the given programs need from the host.
copy_libraries() {
  ldd "$@" 2>/dev/null | grep -oP '\s\K/(usr/)?lib\S+(?= \()' | sort -u | xargs cp -L --parents -t "$root"
}

pause_files() {
  gcc -Os -static -s -x c -o "$root/pause" - <<'EOF'
#include <signal.h>
#include <unistd.h>
static void stop(int signal) { _exit(0); }
int main(void) {
  signal(SIGINT, stop);
  signal(SIGTERM, stop);
  signal(SIGCHLD, SIG_IGN); /* reaps orphans */
  for (;;) pause();
}
EOF
}

busybox_files() {
  local applet busybox
  busybox=$(find "$SAVEGATE_TOOLS/busybox" -type f -path '*/bin/busybox')
  mkdir -p "$root"/{bin,etc,usr/bin,root}
  mkdir -m 1777 "$root/tmp"
  cp -L "$busybox" "$root/bin/"
  for applet in $("$busybox" --list | grep -vx busybox); do ln -s busybox "$root/bin/$applet"; done
  ln -s /bin/env "$root/usr/bin/env"
  printf 'root:x:0:0::/root:/bin/sh\nflink:x:9999:9999::/opt/flink:/bin/sh\n' >"$root/etc/passwd"
  printf 'root:x:0:\nflink:x:9999:\n' >"$root/etc/group"
  echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
}

# Flink's scripts need bash. jdk.compiler is there because its default JVM options name it.
# Jobs live for seconds, so the optimising compiler never pays off.
java_files() {
  jlink --output "$root/opt/java/openjdk" --no-header-files --no-man-pages --add-options=-XX:TieredStopAtLevel=1 --add-modules \
    java.se,jdk.unsupported,jdk.management,jdk.compiler,jdk.crypto.ec,jdk.security.auth,jdk.naming.dns,jdk.zipfs,jdk.net,jdk.charsets
  "$root/opt/java/openjdk/bin/java" -Xshare:dump >/dev/null # speeds up every JVM start
  mkdir "$root/bin"
  cp /bin/bash "$root/bin/"
  copy_libraries /bin/bash "$root"/opt/java/openjdk/lib/{server/libjvm,libzip,libnet,libnio}.so
  # Native libraries inside Flink's jars (RocksDB, Netty) still link against these.
  cp -L --parents -t "$root" "/lib/$(gcc -dumpmachine)"/lib{dl.so.2,rt.so.1,pthread.so.0,util.so.1,stdc++.so.6,gcc_s.so.1}
}

# flink_files FLINK_HOME S3_PLUGIN
flink_files() {
  local home=$root/opt/flink
  mkdir -p "$home/log"
  cp -r "$1"/{bin,conf,lib,opt,plugins} "$home/"
  install -D -m 644 -t "$home/plugins/s3" "$2"
  # As in the official image: listen on every address, and advertise the pod's.
  sed -i -E -e 's/^(\s*bind-(host|address)): localhost/\1: 0.0.0.0/' -e '/^\s*host: localhost/d' \
    -e 's/^(  address): localhost/\1: 0.0.0.0/' "$home/conf/config.yaml"
}

# python_files PREFIX
python_files() {
  mkdir -p "$root/opt/python"
  cp -al "$1"/{bin,lib} "$root/opt/python"
}

# job_files ENTRY_POINT JAR
job_files() {
  install -m 755 "$1" "$root/docker-entrypoint.sh"
  install -D -m 644 "$2" "$root/opt/flink/usrlib/counter.jar"
  # In standalone mode, Apache's operator mounts an empty volume over usrlib.
  install -D -m 644 "$2" "$root/opt/flink/jobs/counter.jar"
}

# services_files MINIO
services_files() { install -D -m 755 "$1" "$root/bin/minio"; }
