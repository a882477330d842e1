#!/usr/bin/env bash
# Make sure that Spark will find Java 17 or later. If there is none, install one into the folder $1
# (the Makefile points JAVA_HOME there), or else print the command that does.
set -euo pipefail

is_recent() {
  local version
  version=$("$1" -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p') && [ "${version:-0}" -ge 17 ]
}

if is_recent "${JAVA_HOME:+$JAVA_HOME/bin/}java" || is_recent "$1/lib/jvm/bin/java"; then
  exit 0
fi
for installer in micromamba mamba conda; do
  if command -v "$installer" >/dev/null; then
    echo "Installing Java 17 into $1" >&2
    exec "$installer" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge openjdk=17
  fi
done
if command -v apt-get >/dev/null; then
  command="apt-get update && apt-get install --yes default-jdk-headless"
elif command -v dnf >/dev/null; then
  command="dnf install --assumeyes java-21-openjdk-headless"
else
  echo "error: Spark needs Java 17 or later. Run: brew install --cask temurin@17" >&2
  exit 1
fi
if [ "$(id -u)" = 0 ] && sh -c "$command" && is_recent "${JAVA_HOME:+$JAVA_HOME/bin/}java"; then
  exit 0
fi
echo "error: Spark needs Java 17 or later, in JAVA_HOME if that is set. Run: sudo sh -c '$command'" >&2
exit 1
