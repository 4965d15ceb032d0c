#!/usr/bin/env bash
# Fills DIR with every file of the controller's image. The Dockerfile and the tests both use it.
#
# usage: image-root.sh BINARY DIR
set -euo pipefail
umask 022
binary=${1:?usage: image-root.sh BINARY DIR}
root=${2:?usage: image-root.sh BINARY DIR}

install -D -m 755 "$binary" "$root/usr/local/bin/savegate"
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
install -d -m 1777 "$root/tmp"
ldd "$binary" | grep -o '/[^ ]*' | xargs cp --dereference --parents --target-directory "$root"
echo 'savegate:x:65532:65532::/tmp:/sbin/nologin' >"$root/etc/passwd"
echo 'savegate:x:65532:' >"$root/etc/group"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
