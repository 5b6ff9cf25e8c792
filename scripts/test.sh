#!/usr/bin/env bash
# Runs every test with the race detector, against a throwaway Neo4j of its own.
# Arguments go to go test, after the default flags:
#
#   scripts/test.sh -run Claim -v ./pkg/heartbeat
#
# Without an argument that starts with "./", it tests ./...
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly tool_missing=3 # from neo4j.sh

unset LUBDUB_TEST_NEO4J_URI LUBDUB_TEST_NEO4J_PASSWORD LUBDUB_TEST_NEO4J_CA
scratch=$(mktemp -d "${TMPDIR:-/tmp}/lubdub-test.XXXXXX")
export LUBDUB_TEST_NEO4J_HOME=$scratch/neo4j
skipped=false

warn_of_skipped_tests() {
	cat >&2 <<'WARNING'
**************************************************************************
*  SKIPPED: every test that needs Neo4j.                                 *
*  To run them, install Java 17 or later, Maven and OpenSSL.             *
**************************************************************************
WARNING
}

finish() {
	trap '' INT TERM HUP # a second Ctrl-C must not leave the server running
	scripts/neo4j.sh stop
	rm -rf "$scratch"
	if $skipped; then warn_of_skipped_tests; fi
}
trap finish EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

if variables=$(scripts/neo4j.sh start); then
	eval "$variables"
elif (($? != tool_missing)); then
	exit 1
elif [[ ${CI:-} == true ]]; then
	echo "test.sh: CI may not skip the Neo4j tests; run scripts/install-tools.sh first" >&2
	exit 1
else
	skipped=true
	warn_of_skipped_tests
fi

packages=./...
for argument in "$@"; do
	if [[ $argument == ./* ]]; then packages=; fi
done

# SQLite is translated C, which the race detector makes five times slower, and which is not ours to test.
# Its driver has to stay in: the linker may take sync.Map's generic code from there, and the detector would miss its ordering.
race=(-race '-gcflags=modernc.org/'{sqlite/lib,libc}'=-race=false -d=checkptr=0')

# Compiling beside the first tests would starve the server just when it is coldest.
if [[ $packages ]]; then go list "${race[@]}" -export -test -deps "$packages" >/dev/null; fi

# -count=1, because Go's test cache cannot see changes in programs that tests build.
# -p 3, because a package that waits for its turn on Neo4j uses no core.
go test "${race[@]}" -count=1 -p 3 -timeout 20m ${packages:+"$packages"} "$@"

if [[ $packages ]]; then
	go test -count=1 -run TestRefusalsAreCheap ./internal/api
	go -C bench vet ./...
fi
