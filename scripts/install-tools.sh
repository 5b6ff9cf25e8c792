#!/usr/bin/env bash
# Installs whatever .ci/run needs and this Debian machine lacks, Go aside, and
# prints the line that puts the tools on PATH:
#
#   eval "$(scripts/install-tools.sh)"
#
# Debian packages need root or sudo. The rest goes under the user's cache folder.
set -euo pipefail
exec 3>&1 1>&2 # only the export line goes to stdout

golangci_lint_version=2.12.2
actionlint_version=1.7.12
compose_version=5.5.1
python_packages=(ruff==0.17.5 mypy==2.4.1 neo4j==6.4.1 langchain-core==1.9.7)
npm_packages=(typescript@7.1.2 oxlint@1.99.0 @types/node@20.19.43)

tools=${XDG_CACHE_HOME:-$HOME/.cache}/lubdub/tools
mkdir -p "$tools/bin"

have() { command -v "$1" >/dev/null; }

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_get() {
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

have_java_17() {
	local major
	major=$(java -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p') && ((${major:-0} >= 17))
}

install_debian_packages() {
	local packages=() need_promtool=false
	have_java_17 || packages+=(default-jre-headless) # 17 on Debian 12, 21 on Debian 13
	have mvn || packages+=(maven)
	have openssl || packages+=(openssl)
	have gcc || packages+=(gcc libc6-dev) # for the race detector
	have git || packages+=(git)
	have shellcheck || packages+=(shellcheck)
	have sqlite3 || packages+=(sqlite3)
	have chromium || packages+=(chromium)
	have systemd-analyze || packages+=(systemd)
	have busybox || packages+=(busybox) # for the health check of the image
	have ip || packages+=(iproute2)
	have zsh || packages+=(zsh)
	have fish || packages+=(fish)
	python3 -c 'import ensurepip' 2>/dev/null || packages+=(python3-venv)
	have promtool || [[ -x $tools/bin/promtool ]] || need_promtool=true

	if ((${#packages[@]} > 0)) || $need_promtool; then apt_get update; fi
	if ((${#packages[@]} > 0)); then apt_get install -y --no-install-recommends "${packages[@]}"; fi
	if $need_promtool; then unpack_promtool; fi
}

# Installing the prometheus package would start a server, so only promtool is taken from it.
unpack_promtool() (
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	package=prometheus
	if apt-cache show promtool 2>/dev/null | grep '^Filename:' >/dev/null; then package=promtool; fi
	apt-get -qq download "$package"
	dpkg-deb --extract ./*.deb .
	mv usr/bin/promtool "$tools/bin/"
)

# Takes conda-forge's build if micromamba is there, because compiling takes minutes.
install_go_program() {
	local name=$1 version=$2 package=$3
	local prefix=$tools/$name-$version
	if [[ ! -x $prefix/bin/$name ]]; then
		rm -rf "$prefix"
		if ! { have micromamba && micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$name=$version"; }; then
			GOBIN=$prefix/bin go install "$package@v$version"
			[[ -x $prefix/bin/$name ]] || mv "$prefix/bin/${package##*/}" "$prefix/bin/$name"
		fi
	fi
	ln -sf "$prefix/bin/$name" "$tools/bin/$name"
}

install_compose() {
	docker compose version >/dev/null 2>&1 && return
	install_go_program docker-compose "$compose_version" github.com/docker/compose/v5/cmd
	if have docker; then
		local plugins=${DOCKER_CONFIG:-$HOME/.docker}/cli-plugins
		mkdir -p "$plugins"
		ln -sf "$tools/bin/docker-compose" "$plugins/docker-compose"
	fi
}

install_python_tools() {
	local stamp=$tools/venv/installed
	[[ -f $stamp && $(<"$stamp") == "${python_packages[*]}" ]] && return
	python3 -m venv --clear "$tools/venv"
	"$tools/venv/bin/pip" install --quiet --disable-pip-version-check "${python_packages[@]}"
	echo "${python_packages[*]}" >"$stamp"
}

# Debian 12 has only Node 18.
install_node() {
	node -e 'process.exit(parseInt(process.versions.node) >= 20 ? 0 : 1)' 2>/dev/null && have npm && return
	if have micromamba; then
		micromamba create --quiet --yes --prefix "$tools/node" --channel conda-forge nodejs=24
		ln -sf "$tools"/node/bin/{node,npm} "$tools/bin/"
	else
		echo "install-tools.sh: Node 20 or later is missing; install it with npm, or install micromamba"
		exit 3
	fi
}

install_javascript_tools() (
	PATH=$tools/bin:$PATH
	install_node
	stamp=$tools/npm/installed
	[[ -f $stamp && $(<"$stamp") == "${npm_packages[*]}" ]] && return
	mkdir -p "$tools/npm"
	npm install --prefix "$tools/npm" --ignore-scripts --save-exact --no-audit --no-fund --loglevel error "${npm_packages[@]}"
	echo "${npm_packages[*]}" >"$stamp"
)

install_debian_packages
install_go_program golangci-lint "$golangci_lint_version" github.com/golangci/golangci-lint/v2/cmd/golangci-lint
install_go_program actionlint "$actionlint_version" github.com/rhysd/actionlint/cmd/actionlint
install_compose
install_python_tools
install_javascript_tools

printf "export PATH=%q:%q:\"\$PATH\"\n" "$tools/bin" "$tools/venv/bin" >&3
