//go:build linux

package faults

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

// The parts that the test binary plays when one of these is its first argument.
const (
	asWorker  = "library-worker" // HISTORY AGENT
	asCommand = "task-command"   // HISTORY AGENT
	asGauged  = "gauged"         // FILE INTERVAL PROGRAM ARGS...
)

func TestMain(m *testing.M) {
	if len(os.Args) > 4 && os.Args[1] == asGauged {
		every, _ := time.ParseDuration(os.Args[3])
		os.Exit(runGauged(os.Args[2], every, os.Args[4:]))
	}
	parts := map[string]func(history, string) error{asWorker: libraryWorker, asCommand: taskCommand}
	if len(os.Args) != 4 || parts[os.Args[1]] == nil {
		os.Exit(m.Run())
	}
	h, err := openHistory(os.Args[2])
	if err == nil {
		err = parts[os.Args[1]](h, os.Args[3])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func durationFrom(t *testing.T, variable string, short time.Duration) time.Duration {
	text := os.Getenv(variable)
	if text == "" {
		return short
	}
	d, err := time.ParseDuration(text)
	require.NoError(t, err, variable)
	return d
}

// cleanEnv names no store. Under the race detector, a race ends the process that has it.
func cleanEnv(t *testing.T) []string {
	return programtest.New(t, "GORACE=atexit_sleep_ms=0 halt_on_error=1").Env
}
