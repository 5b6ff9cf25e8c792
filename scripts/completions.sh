#!/usr/bin/env bash
# Writes bash, zsh and fish completions for the three programs in BIN_DIR:
#
#   scripts/completions.sh BIN_DIR OUT_DIR
set -euo pipefail
bin=${1:?usage: scripts/completions.sh BIN_DIR OUT_DIR}
out=${2:?usage: scripts/completions.sh BIN_DIR OUT_DIR}
mkdir -p "$out"/{bash,zsh,fish}

"$bin/lubdub" completion bash >"$out/bash/lubdub"
"$bin/lubdub" completion zsh >"$out/zsh/_lubdub"
"$bin/lubdub" completion fish >"$out/fish/lubdub.fish"

# Prints a line of FLAG|VALUE|DESCRIPTION for each flag in a program's help, without what shells would interpret.
flags() {
	"$bin/$1" --help | sed -nE 's/^ +(-[a-z], )?--([a-z-]+)( ([^ ]+))?  +([^(;:]*[^(;: ]).*/\2|\4|\5/p' | tr -d "'\\\\[]"
}

# The other two have flags and no verbs, so their help says all there is.
for program in heartbeat-writer failover-check; do
	words='' zsh='' fish=''
	while IFS='|' read -r flag value description; do
		case $value in
		'') zsh_value='' fish_value='' ;;
		file) zsh_value=':file:_files' fish_value=' --require-parameter' ;;
		*) zsh_value=":$value: " fish_value=' --exclusive' ;;
		esac
		words+=" --$flag"
		zsh+=" \\"$'\n'"  '--${flag}[$description]$zsh_value'"
		fish+="complete --command $program --long-option $flag$fish_value --description '$description'"$'\n'
	done < <(flags "$program")
	: "${words:?found no flags in the help of $program}"

	printf "complete -o default -W '%s' %s\n" "${words# }" "$program" >"$out/bash/$program"
	printf '#compdef %s\n_arguments -S%s\n' "$program" "$zsh '*:argument:_files'" >"$out/zsh/_$program"
	printf '%s' "$fish" >"$out/fish/$program.fish"
done
