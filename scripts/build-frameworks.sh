#!/usr/bin/env bash
# Builds the test controllers of test/fixtures/frameworks into lib/frameworks. Name any of: kopf java controller-runtime kube-rs.
set -euo pipefail
cd "$(dirname "$0")/.."
from=$PWD/test/fixtures/frameworks
to=$PWD/lib/frameworks
mkdir -p "$to"

python_with() {
  python3 -m venv "$to/$1"
  "$to/$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

for framework in "$@"; do
  case $framework in
    kopf)
      python_with kopf 'kopf~=1.45.0'
      python_with kopf-with-client 'kopf~=1.45.0' 'kubernetes~=37.0'
      ;;
    java)
      mvn --quiet --batch-mode --file "$from/java" -DoutputDirectory="$to/java" \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
      javac -proc:none -cp "$to/java/*" -d "$to/java" "$from/java/Widgets.java"
      ;;
    controller-runtime)
      # With the flags of build-go-example.sh, whose compiled packages it then finds.
      CGO_ENABLED=0 GOFLAGS='"-gcflags=all=-N -l -dwarf=false" -buildvcs=false' \
        go build -C examples/go-controller -o "$to/controller-runtime" "$from/controller_runtime.go"
      ;;
    kube-rs)
      cp -r "$from/kube-rs" "$to"
      cargo build --quiet --manifest-path "$to/kube-rs/Cargo.toml"
      ;;
    *) echo "There is no framework $framework." >&2; exit 2 ;;
  esac
done
