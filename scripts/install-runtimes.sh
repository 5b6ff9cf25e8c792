#!/usr/bin/env bash
# Installs the real agent runtimes that internal/test/runtimes tests against, and
# prints the line that turns those tests on:
#
#   eval "$(scripts/install-runtimes.sh)"
#
# Everything goes under the user's cache folder (about 2 GB). It needs micromamba,
# and Python 3.10 or later with venv. A second run changes nothing.
set -euo pipefail
exec 3>&1 1>&2 # only the export line goes to stdout

node_version=24.16.0
npm_packages=(openclaw@2026.9.6 @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3)
python_packages=(langgraph==1.3.6 langchain-openai==1.8.11 openai==3.76.1 anthropic==2.25.0)
framework_packages=(openai-agents==0.30.0 'pydantic-ai-slim[openai,anthropic]==2.85.0' google-genai==3.12.0)
vercel_packages=(ai@7.1.5 @ai-sdk/openai@4.0.133 @ai-sdk/anthropic@4.0.119 zod@4.6.7)

runtimes=${XDG_CACHE_HOME:-$HOME/.cache}/lubdub/runtimes
mkdir -p "$runtimes"

fail() {
	printf 'install-runtimes.sh: %s\n%s\n' "$1" "$2"
	exit 3
}

# once NAME WANTED runs install_NAME, unless its last complete run was for the same versions.
once() {
	local stamp=$runtimes/$1.installed
	[[ -d $runtimes/$1 && -f $stamp && $(<"$stamp") == "$2" ]] && return
	echo "install-runtimes.sh: installing $2"
	rm -f "$stamp"
	"install_$1" "$runtimes/$1"
	echo "$2" >"$stamp"
}

install_node() {
	[[ $("$1/bin/node" --version 2>/dev/null) == "v$node_version" ]] && return
	command -v micromamba >/dev/null ||
		fail "Node $node_version comes from conda-forge, which needs micromamba" \
			"Install micromamba (https://mamba.readthedocs.io), or unpack that release of Node as $1."
	rm -rf "$1"
	micromamba create --quiet --yes --prefix "$1" --channel conda-forge "nodejs=$node_version"
}

npm_install() {
	mkdir -p "$1"
	npm install --prefix "$1" --ignore-scripts --save-exact --no-audit --no-fund --loglevel error "${@:2}"
}

# No dependency's install script runs. The two that are needed only arrange their own package's files.
install_npm() (
	npm_install "$1" "${npm_packages[@]}"
	cd "$1/node_modules"
	(cd openclaw && node scripts/postinstall-bundled-plugins.mjs)
	(cd @anthropic-ai/claude-code && node install.cjs)
)

install_python() {
	python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
		fail "LangGraph needs Python 3.10 or later, with venv" "On Debian: apt-get install python3-venv."
	python3 -m venv --clear "$1"
	"$1/bin/pip" install --quiet --disable-pip-version-check "${python_packages[@]}"
}

# The frameworks that run behind the proxy choose their own versions of the vendors' clients.
install_frameworks() {
	python3 -m venv --clear "$1"
	"$1/bin/pip" install --quiet --disable-pip-version-check "${framework_packages[@]}"
}

install_vercel() { npm_install "$1" "${vercel_packages[@]}"; }

once node "Node $node_version"
PATH=$runtimes/node/bin:$PATH
once npm "${npm_packages[*]}"
once python "${python_packages[*]}"
once frameworks "${framework_packages[*]}"
once vercel "${vercel_packages[*]}"

printf 'export LUBDUB_TEST_RUNTIMES=%q\n' "$runtimes" >&3
