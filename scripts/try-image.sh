#!/usr/bin/env bash
# Builds deploy/Dockerfile with no container engine and no registry, and has the image do the main job.
# It needs root on Linux, and Debian's buildah and busybox. Nothing is kept.
#
# The two base images are stand-ins, made of this machine's BusyBox and Go. So it does not show that the real ones
# exist or fit, that Docker's builder agrees with buildah, or that an engine applies the health check, ports and volumes.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if ((EUID != 0)) || ! command -v buildah >/dev/null || ! command -v busybox >/dev/null; then
	printf '%s\n' "try-image.sh: it needs root, buildah and busybox" "On Debian: apt-get install buildah busybox" >&2
	exit 3
fi

scratch=$(mktemp -d "${TMPDIR:-/tmp}/lubdub-image.XXXXXX")
trap 'rm -rf --one-file-system "$scratch"' EXIT
chmod 755 "$scratch" # the image's user has to reach its files
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker
buildah() { command buildah --root "$scratch/images" --runroot "$scratch/run" --storage-driver vfs "$@"; }

base=$scratch/base
mkdir -p "$base"/{bin,etc,tmp,var/lib}
chmod 1777 "$base/tmp"
for program in busybox install; do
	cp "$(command -v "$program")" "$base/bin/"
	{ ldd "$base/bin/$program" || true; } | { grep -o '/[^ ]*' || true; } | xargs -r cp --parents -t "$base"
done
for applet in $(busybox --list); do [[ -e $base/bin/$applet ]] || ln -s busybox "$base/bin/$applet"; done
echo root:x:0:0::/root:/bin/sh >"$base/etc/passwd"
echo root:x:0: >"$base/etc/group"
# Debian's BusyBox has no adduser.
rm -f "$base/bin/adduser"
install /dev/stdin "$base/bin/adduser" <<'END'
#!/bin/sh
[ "$1 $2" = "-D -u" ] && echo "$4:x:$3:$3::/home/$4:/bin/sh" >>/etc/passwd && echo "$4:x:$3:" >>/etc/group
END

while read -r name; do
	container=$(buildah from scratch)
	buildah add --quiet "$container" "$base" /
	buildah config --env PATH=/usr/local/go/bin:/usr/local/bin:/bin --env GOPROXY=off --env GOMODCACHE=/go/mod \
		--env GOCACHE=/go/cache "$container"
	buildah commit --quiet --rm "$container" "docker.io/library/$name" >/dev/null
done < <(grep '^FROM' deploy/Dockerfile | grep -o '[a-z]*:[^ ]*')

go mod download
buildah build --pull-never --file deploy/Dockerfile --tag lubdub:local --build-arg VERSION=v0.0.0-try \
	--build-arg "BUILDPLATFORM=linux/$(go env GOHOSTARCH)" --volume "$(go env GOROOT):/usr/local/go:ro" \
	--volume "$(go env GOMODCACHE):/go/mod" --volume "$(go env GOCACHE):/go/cache" .

buildah run "$(buildah from --pull-never lubdub:local)" -- sh -eux <<'END'
[ "$(id -u)" = 10001 ]
lubdub --version | grep v0.0.0-try
grep -q neo4j-go-driver /usr/local/share/lubdub/THIRD_PARTY_LICENSES.txt
lubdub task add "Count these words" --to writer --id job
SIDECAR_ARGS="--agents writer" entrypoint-wrapper.sh lubdub work writer -- wc -w &
trap 'kill $! && wait' EXIT
lubdub task show job --wait 1m --json | grep '"results": *"3'
failover-check --wait 1m
[ -s /var/lib/lubdub/fleet.db ]
END
echo "The image was built, and did the main job."
