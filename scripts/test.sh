#!/usr/bin/env bash
# Runs every test, against throwaway Neo4j servers of its own. Arguments go to go test, after the default flags.
# With an argument that starts with "./", it tests only those packages, with the race detector:
#
#   scripts/test.sh -run Claim -v ./pkg/heartbeat
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Tests take turns on a server. These get a second one, and follow one another there: the first takes the most turns,
# and the rest drop the schema, after which Neo4j plans every statement anew.
readonly neo4j_driver=./pkg/store/neo4jstore
readonly schema_changers=(./internal/app/lubdub/adoption ./internal/test/compat ./internal/test/neo4jtest)
# These judge real processes by the clock, so they run by themselves, after the rest.
readonly faults=./internal/test/faults runtimes=./internal/test/runtimes
# The race detector would find nothing in these. They are pure, run one goroutine at a time, or only drive other processes.
no_race='/(deploy|examples|integrations/.*|rules/.*|config/.*|base/(errs|human|limits|secret)|api/(dashboard|input)'
no_race+='|app/(check|sidecar|lubdub|lubdub/(demo|doctor))|store/views.*|test/(manual|shipped|sim))$'

race=(
	-race
	# SQLite is translated C, which the race detector makes five times slower, and which is not ours to test.
	# Its driver has to stay in: the linker may take sync.Map's generic code from there, and the detector would miss its ordering.
	'-gcflags=modernc.org/'{sqlite/lib,libc}'=-race=false -d=checkptr=0'
	# Neo4j's driver 5.28 drops a failed member from its routing table in place, while other calls read the table with no lock
	# (removeServerFromList, in router.go). The list keeps its array and only shrinks, and a database has one writer, so a call
	# sees that writer or none, and is retried. At worst, a refresh of the table dials one garbled address and tries the next.
	'-gcflags=github.com/neo4j/neo4j-go-driver/v5/neo4j/internal/router=-race=false'
)

readonly tool_missing=3 # from neo4j.sh

unset LUBDUB_TEST_NEO4J_URI LUBDUB_TEST_NEO4J_PASSWORD LUBDUB_TEST_NEO4J_CA
# Built as a release is, the tests, the programs and any copy of the checkout share what is in Go's cache.
export GOFLAGS="${GOFLAGS:-} -trimpath -buildvcs=false" CGO_ENABLED=0
export GORACE="atexit_sleep_ms=0 ${GORACE:-}"
scratch=$(mktemp -d "${TMPDIR:-/tmp}/lubdub-test.XXXXXX")
flags=("$@") servers=(first second) skipped=false failed=0
for argument in "$@"; do
	if [[ $argument == ./* ]]; then servers=(first); fi
done

warn_of_skipped_tests() {
	cat >&2 <<'WARNING'
**************************************************************************
*  SKIPPED: every test that needs Neo4j.                                 *
*  To run them, install Java 17 or later, Maven and OpenSSL.             *
**************************************************************************
WARNING
}

finish() {
	trap '' INT TERM HUP # a second Ctrl-C must not leave a server running
	for job in $(jobs -pr); do kill -- "-$job" 2>/dev/null || true; done
	wait
	for server in "${servers[@]}"; do LUBDUB_TEST_NEO4J_HOME=$scratch/$server scripts/neo4j.sh stop; done
	rm -rf "$scratch"
	if $skipped; then warn_of_skipped_tests; fi
}
trap finish EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# spawn COMMAND... starts it in a process group of its own, in which signals work as they do in the foreground.
spawned=()
spawn() {
	set -m
	"$@" </dev/null &
	spawned+=($!)
	set +m
}

# await waits for all that was spawned, and keeps the status of a failure in failed.
await() {
	for job in "${spawned[@]}"; do wait "$job" || failed=$?; done
	spawned=()
}

start_server() { LUBDUB_TEST_NEO4J_HOME=$scratch/$1 exec scripts/neo4j.sh start >"$scratch/$1.env"; }

# go_test SERVER ARGUMENT... uses -count=1, because Go's test cache cannot see changes in the programs that tests run.
# Most tests wait far longer than they compute, so more run at once than there are cores.
go_test() (
	eval "$(<"$scratch/$1.env")"
	if [[ $2 == -race ]]; then CGO_ENABLED=1; fi
	exec go test -count=1 -vet=off -parallel 4 -timeout 20m "${@:2}" ${flags[@]+"${flags[@]}"}
)

on_the_second_server() {
	go_test second "${race[@]}" "$neo4j_driver" || failed=$?
	go_test second -p 1 "${schema_changers[@]}" && return "$failed"
}

for server in "${servers[@]}"; do spawn start_server "$server"; done
export LUBDUB_TEST_BIN=$scratch/bin
GOBIN=$LUBDUB_TEST_BIN go install ./cmd/...
await
if ((failed != 0 && failed != tool_missing)); then
	exit 1
elif ((failed)) && [[ ${CI:-} == true ]]; then
	echo "test.sh: CI may not skip the Neo4j tests; run scripts/install-tools.sh first" >&2
	exit 1
elif ((failed)); then
	skipped=true failed=0
	warn_of_skipped_tests
fi

if ((${#servers[@]} == 1)); then
	spawn go_test first "${race[@]}"
	await
	exit "$failed"
fi

plain=() raced=()
module=$(go list -m)
packages=$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)
for package in ${packages//$module/.}; do
	if [[ " $neo4j_driver ${schema_changers[*]} $faults $runtimes " == *" $package "* ]]; then continue; fi
	if [[ $package =~ $no_race ]]; then plain+=("$package"); else raced+=("$package"); fi
done

# With a cold cache, compiling beside the first tests would starve them.
go list -export -test -deps "${plain[@]}" "${schema_changers[@]}" >/dev/null
CGO_ENABLED=1 go list "${race[@]}" -export -test -deps "${raced[@]}" "$neo4j_driver" "$faults" >/dev/null

spawn on_the_second_server
spawn go_test first "${race[@]}" -p 2 "${raced[@]}"
spawn go_test first -p 3 "${plain[@]}"
spawn go_test first -run TestRefusalsAreCheap ./internal/api # the race detector would change what it allocates
spawn go -C bench vet ./...
await
spawn go_test first "${race[@]}" "$faults"
await
spawn go_test first -parallel 3 "$runtimes"
await
if ((failed)); then
	echo "test.sh: FAILED; look for FAIL above" >&2
	exit 1
fi
