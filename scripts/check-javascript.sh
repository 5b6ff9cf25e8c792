#!/usr/bin/env bash
# Lints all of the project's JavaScript, and checks its JSDoc types in each folder that has a tsconfig.json.
# The tools come from scripts/install-tools.sh.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

modules=${XDG_CACHE_HOME:-$HOME/.cache}/lubdub/tools/npm/node_modules
if [[ ! -d $modules ]]; then
	echo "check-javascript.sh: tsc and oxlint are not installed; run scripts/install-tools.sh" >&2
	exit 3
fi

files() {
	git ls-files --cached --others --exclude-standard -- "$@"
}

status=0
mapfile -t sources < <(files '*.js' '*.mjs')
"$modules/.bin/oxlint" --deny-warnings "${sources[@]}" || status=1

mapfile -t projects < <(files '*tsconfig.json')
for project in "${projects[@]}"; do
	"$modules/.bin/tsc" --project "$project" --typeRoots "$modules/@types" || status=1
done
exit "$status"
