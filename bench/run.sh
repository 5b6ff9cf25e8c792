#!/usr/bin/env bash
# Measures lubdub beside its peers, on a throwaway Neo4j and Redis of its own, and prints a table.
#
#   bench/run.sh              every row, which takes over half an hour
#   bench/run.sh beat claim   only these
#   bench/run.sh -h           the names of the rows
#
# It needs Linux, redis-server, what scripts/neo4j.sh needs, and a python3 that can import neo4j.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

die() { printf 'run.sh: %s\n%s\n' "$1" "$2" >&2 && exit 1; }

scratch=$(mktemp -d "${TMPDIR:-/tmp}/lubdub-bench.XXXXXX")
export LUBDUB_TEST_NEO4J_HOME=$scratch/neo4j LUBDUB_TEST_NEO4J_HEAP=2g
group=

finish() {
	trap '' INT TERM HUP # a second Ctrl-C must not leave the servers running
	if [[ $group ]]; then kill -KILL -- "-$group" 2>/dev/null || true; fi
	scripts/neo4j.sh stop
	rm -rf "$scratch"
}
trap finish EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

export CGO_ENABLED=0
go -C bench build -trimpath -o "$scratch/bench" .
"$scratch/bench" -validate "$@"
command -v redis-server >/dev/null || die "redis-server is missing" "On Debian: apt-get install redis-server"
python3 -c 'import neo4j' 2>/dev/null ||
	die "python3 cannot import neo4j" "Run: eval \"\$(scripts/install-tools.sh)\""
go build -trimpath -ldflags='-s -w' -o "$scratch/" ./cmd/...
go -C bench build -trimpath -ldflags='-s -w' -o "$scratch/" ./worker
# Have the programs read from disk, as installed ones are. What the linker leaves in the page cache is mapped in larger pieces.
find "$scratch" -type f -perm -u+x -exec dd of={} oflag=nocache conv=notrunc,fdatasync count=0 status=none ';'
cp bench/baseline/plain.py "$scratch/"
variables=$(scripts/neo4j.sh start)
eval "$variables"

set -m # a process group of its own, so that whatever it starts ends with it
"$scratch/bench" "$@" </dev/null &
group=$!
set +m
wait "$group"
