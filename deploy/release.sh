#!/usr/bin/env bash
# Builds an archive for each platform into DIST, with the licences of all that is compiled in.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo dev)}
platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64}
mkdir -p "${DIST:=dist}"
dist=$(cd "$DIST" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

copy_licences() {
  mkdir -p "$1/go" "$1/uplot"
  cp "$(go env GOROOT)/LICENSE" "$1/go/"
  cp web/static/vendor/uPlot.LICENSE "$1/uplot/LICENSE"
  go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/... | sort -u |
    while read -r module folder; do
      mkdir -p "$1/$module"
      find "$folder" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec install -m 644 {} "$1/$module/" \;
      [ -n "$(ls "$1/$module")" ] || { echo "no licence found for $module" >&2; exit 1; }
    done
}

archives=()
for platform in $platforms; do
  export GOOS=${platform%/*} GOARCH=${platform#*/} CGO_ENABLED=0
  name=fusebox_${version}_${GOOS}_${GOARCH}
  mkdir -p "$work/$name/deploy"
  go build -trimpath -ldflags "-s -w -X $(go list -m)/cmd/internal/program.release=$version" -o "$work/$name/" ./cmd/...
  cp -R LICENSE README.md CHANGELOG.md docs "$work/$name/"
  cp deploy/*.yml deploy/*.service "$work/$name/deploy/"
  copy_licences "$work/$name/licenses"
  if [ "$GOOS" = windows ]; then
    archives+=("$name.zip")
    rm -f "$dist/$name.zip"
    (cd "$work" && zip -qr "$dist/$name.zip" "$name")
  else
    archives+=("$name.tar.gz")
    tar -C "$work" -czf "$dist/$name.tar.gz" "$name"
  fi
done
(cd "$dist" && shasum -a 256 "${archives[@]}" | tee SHA256SUMS)
