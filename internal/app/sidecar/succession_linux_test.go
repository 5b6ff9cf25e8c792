package sidecar_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/proc/ps"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Each form says "holding" once it has a task, and then does nothing. No monitor runs, so only a successor can move the task.
const (
	awaitBeat = `until [ "$(failover-check --json | grep -o '"pid":' | wc -l)" -ge "${INSTANCES:-1}" ]; do sleep 0.1; done; `
	holdATask = awaitBeat + `lubdub claim w --wait 600 >/dev/null && echo holding && exec sleep 600`
)

var forms = map[string][]string{
	"wrapper":   {sidecar, "--agents", "w", "--", "sh", "-c", holdATask},
	"watch-pid": {"sh", "-c", sidecar + " --agents w --watch-pid $$ & " + holdATask},
	"work":      {"lubdub", "work", "w", "--", "sh", "-c", awaitBeat + "echo holding >&2; exec sleep 600"},
}

// container runs argv as the first process of new PID and mount namespaces, with this host's name.
func container(t *testing.T, argv []string) []string {
	unshare := []string{"unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child"}
	if output, err := exec.Command(unshare[0], append(unshare[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("SKIPPED, NOT TESTED IN NAMESPACES: %v: %s", err, output)
	}
	return slices.Concat(unshare, argv)
}

func family(p *programtest.Process) []ps.Process {
	return ps.Family(ps.All(), func(q ps.Process) bool { return q.PID == p.PID() })
}

// killWhole stops every process before it kills any, so that none can report another's end.
func killWhole(t *testing.T, p *programtest.Process) {
	members := family(p)
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, member := range members {
			_ = syscall.Kill(member.PID, signal)
		}
	}
	p.Wait()
	programtest.Until(t, "all to end", func() bool { return !slices.ContainsFunc(members, isAlive) })
}

func isAlive(p ps.Process) bool { return !p.HasEnded() }

func commandLine(pid int) string {
	argv, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "cmdline"))
	return strings.ReplaceAll(string(argv), "\x00", " ")
}

func startHolding(sh *programtest.Shell, argv []string) *programtest.Process {
	p := sh.Start(argv...)
	p.Await("holding")
	return p
}

func TestASuccessorClosesItsPredecessor(t *testing.T) {
	t.Parallel()
	for name, argv := range forms {
		for _, contained := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, in a container: %t", name, contained), func(t *testing.T) {
				t.Parallel()
				argv := argv
				if contained {
					argv = container(t, argv)
				}
				sh := programtest.New(t)
				sh.OK("lubdub", "task", "add", "work", "--id", "job")
				killWhole(t, startHolding(sh, argv))
				require.Equal(t, fleet.InProgress, task(sh).Status)

				defer killWhole(t, startHolding(sh, argv))
				assert.Equal(t, 1, task(sh).Attempts)
				assert.Contains(t, task(sh).ErrorMessage, "was killed, as its successor found")
			})
		}
	}
}

func TestALiveReplicaWithTheSameHostNameAndPidIsNeverClosed(t *testing.T) {
	t.Parallel()
	for name, argv := range forms {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := programtest.New(t)
			sh.OK("lubdub", "task", "add", "work", "--id", "job")
			first := startHolding(sh, container(t, argv))
			defer killWhole(t, first)
			for _, member := range family(first) { // its process lives on, and that is what counts
				if strings.HasPrefix(commandLine(member.PID), sidecar+" --agents w --watch-pid") {
					require.NoError(t, syscall.Kill(member.PID, syscall.SIGKILL))
				}
			}

			sh.OK("lubdub", "task", "add", "other work")
			defer killWhole(t, startHolding(sh.With("INSTANCES=2"), container(t, argv)))
			assert.Equal(t, fleet.InProgress, task(sh).Status)
			assert.EqualValues(t, 1, task(sh).Token)
		})
	}
}

func TestThreeKillsLeaveNothingToGoSilent(t *testing.T) {
	storetest.Any(t, func(t *testing.T, s storetest.Store) {
		sh := programtest.New(t, s.Env()...)
		argv := []string{sidecar, "--agents", "w", "--", "sleep", "600"}
		for kills := range 4 {
			p := sh.Start(argv...)
			p.Await("watching=")
			programtest.Until(t, "it to be the only instance", func() bool {
				agents := check(sh).Agents
				return len(agents) == 1 && len(agents[0].Instances) == 1 &&
					strings.Contains(p.Stderr(), "instance="+agents[0].Instances[0].ID)
			})
			if kills < 3 {
				killWhole(t, p)
			}
		}
	})
}

func TestAChildThatOutlivesItsWrapperIsClosedOnlyWhenItEnds(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	sh.OK("lubdub", "task", "add", "work", "--id", "job")
	first := startHolding(sh, []string{sidecar, "--agents", "w", "--", "sh", "-c", "trap '' TERM; " + holdATask})
	child := family(first)[1]
	first.Signal(syscall.SIGKILL)

	second := sh.Start(forms["wrapper"]...)
	programtest.Until(t, "its first beat", func() bool { return len(check(sh).Agents[0].Instances) == 2 })
	assert.EqualValues(t, 1, task(sh).Token)
	require.NoError(t, syscall.Kill(child.PID, syscall.SIGKILL))
	second.Await("holding")
}

func TestAKillAtTheEndOfAStopsGraceUsesNoAttempt(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	sh.OK("lubdub", "task", "add", "work", "--id", "job")
	slow := "trap 'sleep 0.5; echo tidying' TERM; " +
		strings.Replace(holdATask, "exec sleep 600", "while :; do sleep 0.1; done", 1)
	first := startHolding(sh, []string{sidecar, "--agents", "w", "--", "sh", "-c", slow})
	first.Signal(syscall.SIGTERM)
	first.Await("tidying")
	killWhole(t, first)

	startHolding(sh, forms["wrapper"])
	assert.Zero(t, task(sh).Attempts)
}

func TestAnOrderlyStopUsesNoAttemptInAnyOrder(t *testing.T) {
	t.Parallel()
	const wrapper, worker, keeper, command = 0, 1, 2, 3
	for name, order := range map[string][]int{
		"from the top":    {wrapper, worker, keeper, command},
		"from the bottom": {command, keeper, worker, wrapper},
		"the worker last": {command, wrapper, keeper, worker},
		"worker, wrapper": {worker, wrapper, command, keeper},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := programtest.New(t)
			sh.OK("lubdub", "task", "add", "work", "--id", "job")
			p := startHolding(sh, slices.Concat([]string{sidecar, "--agents", "w", "--"}, forms["work"]))
			members := family(p)
			for _, i := range order {
				_ = syscall.Kill(members[i].PID, syscall.SIGTERM) // it may have gone already
				time.Sleep(30 * time.Millisecond)
			}
			assert.Zero(t, p.Wait().Status, p.Stderr())
			assert.Equal(t, fleet.Pending, task(sh).Status)
			assert.Zero(t, task(sh).Attempts, p.Stderr())
		})
	}
	t.Run("a plain child before its wrapper", func(t *testing.T) {
		t.Parallel()
		sh := programtest.New(t)
		sh.OK("lubdub", "task", "add", "work", "--id", "job")
		p := startHolding(sh, forms["wrapper"])
		child := family(p)[1]
		require.NoError(t, syscall.Kill(child.PID, syscall.SIGTERM))
		programtest.Until(t, "the child to end", child.HasEnded)
		p.Signal(syscall.SIGTERM)
		assert.Equal(t, 143, p.Wait().Status)
		assert.Zero(t, task(sh).Attempts)
	})
}
