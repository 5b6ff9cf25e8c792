#!/usr/bin/env bash
# Runs the real programs under random faults, on SQLite and on a throwaway Neo4j
# at once, checks the promises, and prints the totals. Linux only.
#
#   scripts/faults.sh 30m [SEED]
#
# The history, the events and the logs are kept if it fails, or in LUBDUB_FAULTS_DIR.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if (($# < 1 || $# > 2)) || [[ ! $1 =~ ^([0-9]+[hms])+$ || ! ${2:-} =~ ^[0-9]*$ || $(uname) != Linux ]]; then
	echo "Usage, on Linux: scripts/faults.sh DURATION [SEED], such as scripts/faults.sh 30m" >&2
	exit 2
fi

scratch=$(mktemp -d "${TMPDIR:-/tmp}/lubdub-faults.XXXXXX")
export LUBDUB_TEST_NEO4J_HOME=$scratch/neo4j
export LUBDUB_FAULTS_FOR=$1 LUBDUB_FAULTS_SEED=${2:-} LUBDUB_FAULTS_OWN_SERVER=1
mkdir -p "${LUBDUB_FAULTS_DIR:=$scratch}"
LUBDUB_FAULTS_DIR=$(realpath "$LUBDUB_FAULTS_DIR")
export LUBDUB_FAULTS_DIR

finish() {
	local status=$?
	trap '' INT TERM HUP # a second Ctrl-C must not leave the server running
	scripts/neo4j.sh stop
	if ((status == 0)); then
		rm -rf "$scratch"
	else
		echo "faults.sh: the history, the events and the logs are in $LUBDUB_FAULTS_DIR" >&2
	fi
}
trap finish EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# The server lives for minutes at a time, which the optimising compiler would only spend warming up.
export JAVA_TOOL_OPTIONS=${JAVA_TOOL_OPTIONS:--XX:TieredStopAtLevel=1 -XX:+UseSerialGC}
variables=$(scripts/neo4j.sh start)
eval "$variables"
go test -count=1 -timeout 0 -parallel 2 -v -run TestPromisesHoldUnderFaults ./internal/test/faults
