#!/usr/bin/env bash
# Builds one package of test jobs for one Flink version, and prints the jar's path.
# Its sources are src/PACKAGE and src-1.20/PACKAGE or src-2.3/PACKAGE, whichever has that major version.
# Jars are cached by the content of all sources.
#
# Only counter is built for other lines. Up to 1.19, the files of src-1.19 take the place of their namesakes.
#
# PACKAGE-next is PACKAGE with the files of src/PACKAGE-next in the place of their namesakes.
#
# The packages kafka, consumer and lake are jobs whose connectors stay outside their jars, and broker and catalog
# are the servers for those. Their libraries are in $SAVEGATE_TOOLS/jars/PACKAGE. The package relay carries its connector.
#
# usage: build.sh VERSION [PACKAGE]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
# shellcheck source=e2e/common.sh
. ../common.sh

version=${1:?usage: build.sh VERSION [PACKAGE]}
package=${2:-counter}
home=$(flink_home "$version")
own=src-2.3
if [[ $version == 1.* ]]; then own=src-1.20; fi
[[ -d src/$package || -d $own/$package ]] || die "there is no package $package for Flink $version"

digest=$(find build.sh ../*.sh src src-* -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
jar=$SAVEGATE_TOOLS/jobs/${digest:0:12}/$package-$version.jar
if [[ -f $jar ]]; then
  echo "$jar"
  exit
fi

../tools.sh "flink-$version" >&2
mkdir -p "$(dirname "$jar")"
scratch=$(mktemp -d "$jar.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/classes"
variant=$package
package=${variant%-next}

# The distribution has no Avro, so a job that uses it carries its own, as real ones do.
if [[ $package == table ]]; then
  ../tools.sh avro >&2
  for library in "$SAVEGATE_TOOLS/jars/avro-$version"/*.jar; do
    (cd "$scratch/classes" && jar -xf "$library")
  done
  rm -rf "$scratch/classes"/{META-INF/MANIFEST.MF,META-INF/versions,module-info.class}
fi

if [[ $package == relay ]]; then
  connector=kafka
  if [[ $version == 1.* ]]; then connector=consumer; fi
  ../tools.sh $connector >&2
  (cd "$scratch/classes" && jar -xf "$SAVEGATE_TOOLS/jars/$connector"/*.jar org)
fi

libraries=$home/lib/\*
case $package in
  kafka | consumer | lake) ../tools.sh "$package" >&2 && libraries+=":$SAVEGATE_TOOLS/jars/$package/*" ;;
  broker | catalog) ../tools.sh "$package" >&2 && libraries="$SAVEGATE_TOOLS/jars/$package/*" ;;
esac

manifest=()
if [[ -f src/$package/Main.java || -f $own/$package/Main.java ]]; then manifest=(--main-class "$package.Main"); fi
mapfile -t sources < <(find src "$own" -path "*/$package/*" -name '*.java')
for i in "${!sources[@]}"; do
  replacement=src/$variant/${sources[i]##*/}
  if [[ $version == 1.1? ]]; then replacement=src-1.19/$package/${sources[i]##*/}; fi
  if [[ -f $replacement ]]; then sources[i]=$replacement; fi
done
# Before 1.19 there is no OpenContext and no new DiscardingSink, and a job carries the data generator.
if [[ $version == 1.1[78] ]]; then
  ../tools.sh "datagen-$version" >&2
  (cd "$scratch/classes" && jar -xf "$SAVEGATE_TOOLS/jars/datagen-$version"/*.jar org)
  cp "${sources[@]}" "$scratch"
  sources=("$scratch"/*.java)
  sed -i -e 's/api.common.functions.OpenContext/configuration.Configuration/; s/OpenContext/Configuration/' \
    -e 's/v2.DiscardingSink/DiscardingSink/; s/sinkTo(new DiscardingSink/addSink(new DiscardingSink/' "${sources[@]}"
fi
# The path and classfile lints are about Flink's own jars.
javac -J-XX:TieredStopAtLevel=1 -Xlint:all,-path,-classfile -Werror -proc:none -encoding UTF-8 \
  -classpath "$libraries:$scratch/classes" -sourcepath "src:$own" -d "$scratch/classes" "${sources[@]}" >&2
jar --create --file "$scratch/job.jar" "${manifest[@]}" -C "$scratch/classes" .
mv "$scratch/job.jar" "$jar"
echo "$jar"
