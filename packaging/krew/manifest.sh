#!/usr/bin/env bash
# Prints the krew manifest of a release.
#
# usage: manifest.sh VERSION REPOSITORY_URL ARCHIVE...    Each archive is savegate-OS-ARCH.tar.gz.
set -euo pipefail
version=${1:?usage: manifest.sh VERSION REPOSITORY_URL ARCHIVE...}
repository=${2:?usage: manifest.sh VERSION REPOSITORY_URL ARCHIVE...}

cat <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: savegate
spec:
  version: v$version
  homepage: $repository
  shortDescription: Upgrade Flink jobs through a verified savepoint
  description: |
    Starts, follows, approves and explains the upgrades that the Savegate operator carries
    out, audits a cluster's Flink jobs, and inspects savepoints.
  platforms:
END
for archive in "${@:3}"; do
  IFS=-. read -r _ os arch _ <<<"${archive##*/}"
  digest=$(sha256sum <"$archive")
  cat <<END
    - selector: {matchLabels: {os: $os, arch: $arch}}
      uri: $repository/releases/download/v$version/${archive##*/}
      sha256: "${digest%% *}"
      bin: savegate
END
done
