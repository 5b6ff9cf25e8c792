#!/usr/bin/env bash
# Builds the release archives, the Python wheels and their SHA256SUMS:
#
#   scripts/release.sh [VERSION]      default: what git describe says
#
#   RELEASE_TARGETS     default "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64"
#   RELEASE_DIR         default dist/ in the checkout
#   SOURCE_DATE_EPOCH   the files' time; default: the last commit's
#
# The same source, VERSION, Go, Python, tar and gzip give the same bytes. It needs GNU tar and Python 3.11.
set -euo pipefail

fail() {
	printf 'release.sh: %s\n%s\n' "$1" "$2" >&2
	exit 2
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
out=${RELEASE_DIR:-$root/dist}
[[ $out == /* ]] || out=$PWD/$out
cd "$root"

version=${1:-$(git describe --tags --always --dirty 2>/dev/null || true)}
if (($# > 1)) || [[ ! $version =~ ^[0-9A-Za-z][0-9A-Za-z._+-]*$ ]]; then
	fail "'${*:-$version}' is not a version" "Usage: scripts/release.sh [VERSION], such as v1.2.0."
fi
read -r -a targets <<<"${RELEASE_TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}"
for target in "${targets[@]:-}"; do
	[[ $target =~ ^(linux|darwin)/(amd64|arm64)$ ]] ||
		fail "'$target' is not a target" "RELEASE_TARGETS takes linux/ or darwin/, then amd64 or arm64."
done
tar=$(command -v gtar || echo tar)
[[ $("$tar" --version) == *GNU* ]] || fail "reproducible archives need GNU tar" "On macOS: brew install gnu-tar."
python3 -c 'import tomllib' 2>/dev/null || fail "the wheels need Python 3.11 or later" "Put it on PATH as python3."
epoch=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || echo 0)}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# for_target OS/ARCH COMMAND... keeps the caller's Go settings from the command.
for_target() {
	CGO_ENABLED=0 GOOS=${1%/*} GOARCH=${1#*/} GOAMD64=v1 GOARM64=v8.0 GOWORK=off GOFLAGS=-mod=readonly "${@:2}"
}

# build OS/ARCH leaves the programs in $work/OS/ARCH.
build() {
	[[ -d $work/$1 ]] || for_target "$1" go build -trimpath -buildvcs=false -o "$work/$1/" \
		-ldflags "-s -w -X github.com/lubdub-go/lubdub/internal/app/cli.version=$version" ./cmd/...
}

# Completions come from the programs themselves, so this machine's are needed whatever the targets.
host=$(go env GOHOSTOS)/$(go env GOHOSTARCH)
build "$host"
scripts/completions.sh "$work/$host" "$work/completions"

archives=()
for target in "${targets[@]}"; do
	build "$target"
	name=lubdub_${version}_${target/\//_}
	mkdir -p "$work/$name"
	cp -R "$work/$target"/* "$work/completions" deploy/*.sh deploy/launchd "$work/$name"
	licenses=$work/$name/THIRD_PARTY_LICENSES.txt
	for_target "$target" scripts/licenses.sh >"$licenses"
	mkdir -p "$work/$name/integrations/openclaw"
	cp integrations/openclaw/{*.js,package.json,openclaw.plugin.json} "$work/$name/integrations/openclaw"
	cp -R integrations/claude-code "$work/$name/integrations"
	cp -R docs "$work/$name"
	for file in README.md CHANGELOG.md LICENSE; do
		if [[ -f $file ]]; then cp "$file" "$work/$name"; fi
	done
	TAR_OPTIONS='' "$tar" --create --directory "$work" --format=ustar --sort=name --mtime="@$epoch" \
		--owner=0 --group=0 --numeric-owner --mode='u=rwX,go=rX,a-s' "$name" | GZIP='' gzip --no-name >"$work/$name.tar.gz"
	wheel=$(python3 scripts/wheel.py "$version" "$target" "$work/$target" "$licenses" "$work")
	archives+=("$name.tar.gz" "$wheel")
done

# Nothing is published until every target has been built.
cd "$work"
if command -v sha256sum >/dev/null; then sha256sum "${archives[@]}"; else shasum -a 256 "${archives[@]}"; fi >SHA256SUMS
mkdir -p "$out"
mv "${archives[@]}" SHA256SUMS "$out"
cat "$out/SHA256SUMS"
