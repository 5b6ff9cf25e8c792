#!/usr/bin/env bash
# Runs the tests that use real agent runtimes, against a throwaway Neo4j of their own.
# It first installs the runtimes if they are missing. Arguments go to go test:
#
#   scripts/test-runtimes.sh -run OpenClaw -v
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

variables=$(scripts/install-runtimes.sh)
eval "$variables"

# With CI=true, a missing Neo4j or tool fails the run and skips nothing.
CI=true exec scripts/test.sh -race=false -parallel 3 ./internal/test/runtimes/... "$@"
