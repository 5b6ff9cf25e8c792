package sidecar_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestAHungChildIsEndedWholeAndStartedAgain(t *testing.T) {
	storetest.Any(t, func(t *testing.T, s storetest.Store) {
		sh := programtest.New(t, s.Env()...)
		sh.OK("lubdub", "apply", sh.Write("fleet.yaml",
			"policy: {beat_interval: 500ms, breaker_pause: 1s, functional_threshold: 2s, stuck_warn: 3s, stuck_dead: 4s}"))
		sh.OK("lubdub", "task", "add", "work", "--id", "job")
		sh.Start("lubdub", "monitor", "--interval", "300ms")
		sh.Write("patient.yaml", "policy: {beat_interval: 500ms}")
		script := `[ -e hung ] && lubdub apply patient.yaml && exec lubdub work w -- echo done
touch hung; (env -i setsid sleep 600 &); ` + holdATask
		p := startHolding(sh, []string{sidecar, "--agents", "w", "--restart-hung", "--", "sh", "-c", script})
		first := family(p)[1:]
		require.Len(t, first, 2, "the child, and its tool in a session of its own")
		require.NoError(t, syscall.Kill(first[0].PID, syscall.SIGSTOP))

		programtest.Until(t, "the task", func() bool { return task(sh).Status == fleet.Completed })
		assert.False(t, slices.ContainsFunc(first, isAlive))
		assert.Equal(t, 1, strings.Count(sh.OK("lubdub", "events"), "RESTARTED"))
		assert.Equal(t, 1, task(sh).Attempts)
		p.Signal(syscall.SIGTERM)
		assert.Zero(t, p.Wait().Status)
	})
}

func TestRestartHungLeavesAChildThatExits(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	assert.Equal(t, 3, sh.Run(sidecar, "--restart-hung", "--", "sh", "-c", "exit 3").Status)
	assert.Contains(t, sh.Run(sidecar, "--restart-hung").Stderr, "needs a command")
}

func TestAChildThatGivesUpIsStartedAgain(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	assert.Equal(t, 3, sh.Run(sidecar, "--restart-hung", "--", "sh", "-c", "[ -e again ] && exit 3; touch again; exit 75").Status)
	assert.Equal(t, 75, sh.Run(sidecar, "--", "sh", "-c", "exit 75").Status)
}

func TestTheChildGetsOnlyTheSecretsThatArePassed(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t, "LUBDUB_TOKEN=withheld-1", "LUBDUB_WEBHOOK=withheld-2", "LUBDUB_PING=passed")
	result := sh.Run(sidecar, "--pass-env", "LUBDUB_PING", "--", "env")
	assert.NotContains(t, result.Stdout, "withheld-")
	assert.Contains(t, result.Stdout, "LUBDUB_PING=passed")
	assert.Contains(t, result.Stderr, "does not get LUBDUB_TOKEN, LUBDUB_WEBHOOK")
}

func TestAFullLogKeepsNoWorkerFromWorkingOrStopping(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	sh.OK("lubdub", "task", "add", "work", "--id", "job")
	// The shell holds both ends of the pipe, and never reads it.
	p := sh.Start("sh", "-c", `mkfifo log && exec 3<>log && exec "$@" 2>&3`, "sh",
		sidecar, "--agents", "w", "--", "lubdub", "work", "w", "--", "sh", "-c", "yes | head -c 5000000 >&2; echo done")
	programtest.Until(t, "the task", func() bool { return task(sh).Status == fleet.Completed })
	p.Signal(syscall.SIGTERM)
	assert.Zero(t, p.Wait().Status)
}
