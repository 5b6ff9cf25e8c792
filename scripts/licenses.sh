#!/bin/sh
# Prints the licence texts of all that the programs link, for the GOOS and GOARCH that are set.
# It fails on a module that has none. The image's build runs it too, so it is plain sh.
set -eu
cd "$(dirname "$0")/.."
export LC_ALL=C

# texts FOLDER TITLE prints the folder's texts. It fails if there are none.
texts() {
	found=false
	for file in "$1"/*LICEN[CS]E* "$1"/[Ll]icen[cs]e* "$1"/COPYING* "$1"/NOTICE* "$1"/PATENTS; do
		case $file in *.go) continue ;; esac
		[ -f "$file" ] || continue
		printf '\n======== %s: %s\n\n' "$2" "${file##*/}"
		cat "$file"
		found=true
	done
	$found
}

lacks() {
	echo "licenses.sh: $1 has no licence text in $2" >&2
	exit 1
}

linked=$(go list -buildvcs=false -deps -f \
	'{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}} .{{slice $.ImportPath (len .Path)}} {{.Dir}}{{end}}{{end}}' ./cmd/...)

echo "lubdub's programs contain the software below, under these terms."
goroot=$(go env GOROOT)
texts "$goroot" Go || texts "$goroot/.." Go || lacks Go "$goroot" # Homebrew keeps it one folder up

# Code that a module has taken from elsewhere can have a text of its own, in any folder above a linked package.
echo "$linked" | while read -r module version folder top; do
	while echo "$module $version $folder $top" && [ "$folder" != . ]; do folder=${folder%/*}; done
done | sort -u | while read -r module version folder top; do
	texts "$top/$folder" "$module${folder#.} $version" || [ "$folder" != . ] || lacks "$module" "$top"
done
