#!/usr/bin/env bash
# Plays seeded simulations on one core, and prints totals of runs and injected faults.
#
#   scripts/simulate.sh 10000          10000 seeds in a row, from a random one that it prints
#   scripts/simulate.sh 1 4711         replays seed 4711
#   scripts/simulate.sh 1 4711 -trace  and prints its trace even if it passes
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

runs=${1:-} first_seed=${2:-$((RANDOM << 30 | RANDOM << 15 | RANDOM))}
if [[ ! $runs =~ ^[1-9][0-9]*$ || ! $first_seed =~ ^(0|[1-9][0-9]*)$ ]]; then
	echo "usage: scripts/simulate.sh RUNS [FIRST_SEED [-trace]]" >&2
	exit 2
fi

echo "from seed $first_seed"
# A run's heap is small, so without GOGC much of the time goes to collecting it.
GOGC=${GOGC:-800} exec go test ./internal/test/sim -count=1 -cpu 1 -timeout 0 -v -run '^TestChaos' -args -runs "$runs" -seed "$first_seed" "${@:3}"
