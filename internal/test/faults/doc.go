// Package faults holds only tests: the real programs on real stores, under
// seeded random faults and in a soak. They read /proc and so run only on Linux.
//
// Every process appends its operations to one history. After the faults, the
// history and the event log are checked against the promises of docs/reference/guarantees.md.
// A seed repeats the choice of faults, but not their timing.
//
// The short forms run with the other tests. scripts/faults.sh and scripts/soak.sh
// run long ones, through these variables:
//
//	LUBDUB_FAULTS_FOR         how long to inject faults
//	LUBDUB_FAULTS_SEED        the seed; the default is a new one
//	LUBDUB_FAULTS_DIR         where to keep the history, the events and the logs
//	LUBDUB_FAULTS_OWN_SERVER  set if nothing else uses the Neo4j, so that it may be killed
//	LUBDUB_SOAK_FOR           how long to soak
//
// SIGUSR1 to the test process ends the faults early, and the run is still judged.
package faults
