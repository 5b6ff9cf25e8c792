#!/usr/bin/env bash
# Soaks the sidecar and the monitor, on SQLite and on a throwaway Neo4j at once,
# and prints what they and the stores hold after a quarter of the time and at the end. Linux only.
#
#   scripts/soak.sh 10m
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if (($# != 1)) || [[ ! $1 =~ ^([0-9]+[hms])+$ || $(uname) != Linux ]]; then
	echo "Usage, on Linux: scripts/soak.sh DURATION, such as scripts/soak.sh 10m" >&2
	exit 2
fi

LUBDUB_SOAK_FOR=$1 exec scripts/test.sh -race=false -timeout 0 -parallel 2 -v -run TestSoak ./internal/test/faults
