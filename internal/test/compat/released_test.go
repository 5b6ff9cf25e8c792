package compat

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// release is the commit of the programs that may still run when a fleet is upgraded.
const release = "f5d8096bf375e833ead1b2d7507872fefab5181c"

// buildRelease builds it once for a checkout, into bin.
var buildRelease = sync.OnceValues(func() (string, error) {
	const script = `set -eu
[ -d "$1" ] && exit
source=$(mktemp -d) && trap 'rm -rf "$source"' EXIT
git archive "$2" | tar -x -C "$source"
GOBIN="$1.$$" go -C "$source" install -trimpath -buildvcs=false ./cmd/...
mv "$1.$$" "$1"`
	bin := filepath.Join(programtest.Root(), "bin", "release-"+release[:7])
	cmd := exec.Command("sh", "-c", script, "sh", bin, release)
	cmd.Dir = programtest.Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return string(output), err
	}
	return bin, nil
})

func released(t *testing.T, program string) string {
	t.Helper()
	if exec.Command("git", "-C", programtest.Root(), "cat-file", "-e", release).Run() != nil {
		t.Skip("this checkout lacks the history that has the release")
	}
	bin, err := buildRelease()
	require.NoError(t, err, bin)
	return filepath.Join(bin, program)
}

func inspect(t *testing.T, s storetest.Store) driver.Inspection {
	t.Helper()
	db := s.Open(t)
	defer func() { _ = db.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), programtest.Patience)
	defer cancel()
	return fleettest.Must(storeio.Backend(db).(driver.Maintained).Inspect(ctx))
}

// mixedFleet has both releases' programs on one store.
type mixedFleet struct {
	*programtest.Shell
	t        *testing.T
	old      string // the released lubdub
	operator *failover.Operator
}

// try repeats a command that is safe to repeat. Each new index makes Neo4j plan anew, which the release does not wait for.
func (f mixedFleet) try(argv ...string) (stdout string) {
	f.t.Helper()
	programtest.Until(f.t, fmt.Sprint(argv), func() bool {
		result := f.Run(argv...)
		stdout = result.Stdout
		return result.Status == 0
	})
	return stdout
}

func (f mixedFleet) await(id string, done func(fleet.Task) bool) (task fleet.Task) {
	f.t.Helper()
	programtest.Until(f.t, "the task "+id, func() bool {
		task = fleettest.Must(f.operator.Task(f.t.Context(), id))
		return done(task)
	})
	return task
}

func completed(task fleet.Task) bool { return task.Status == fleet.Completed }

// The text of a task says what its command does.
const handler = `#!/bin/sh
case $(cat) in
hold) [ "$LUBDUB_CHECKPOINT" ] || "$2" progress "$LUBDUB_TASK_ID" --token "$LUBDUB_TASK_TOKEN" --step wait --checkpoint half >&2
	while [ ! -e "$LUBDUB_TASK_ID.go" ]; do sleep 0.2; done ;;
esac
echo "$LUBDUB_TASK_ID" >>ran
printf %s "$1 $LUBDUB_CHECKPOINT"
`

func TestTheReleasedProgramsWorkThroughAnUpgrade(t *testing.T) {
	old, oldSidecar := released(t, "lubdub"), released(t, "heartbeat-writer")
	storetest.Each(t, func(t *testing.T, s storetest.Store) {
		if s.Neo4j != nil {
			s.Neo4j.DropSchema(t)
		}
		db := storetest.Patient(s.Open(t))
		f := mixedFleet{programtest.New(t, s.Env()...), t, old, failover.NewOperator(db)}
		script := f.Write("handler", handler)
		add := func(program, id, text, to string) { f.try(program, "task", "add", text, "--id", id, "--to", to) }

		// The release sets the store up, and fills it.
		f.try(old, "apply", f.Write("fleet.yaml", "policy: {beat_interval: 2s, breaker_pause: 2s}\n"))
		sidecar := f.Start(oldSidecar, "--agents", "gateway", "--", "sleep", "3600")
		worker := f.Start(old, "work", "elder", "--concurrency", "2", "--drain", "1s", "--", script, "old", old)
		monitor := f.Start(old, "monitor")
		add(old, "done", "Möngke's notes", "elder")
		add(old, "held", "hold", "elder")
		f.try(old, "task", "add", "for later", "--id", "waiting", "--to", "junior", "--project", "p", "--priority", "high")
		f.try(old, "run", "start", "p", "gateway")
		f.try(old, "cooldown", "add", "gateway", "--model", "haiku", "--reason", "rate_limit")
		f.await("done", completed)
		f.await("held", func(task fleet.Task) bool { return task.Checkpoint == "half" })
		f.readsAlike("task", "list")
		require.Zero(t, inspect(t, s).Schema, "reading brings nothing up")

		// This release joins, and brings the schema up by itself.
		newWorker := f.Start("lubdub", "work", "junior", "--", script, "new", "lubdub")
		newMonitor := f.Start("lubdub", "monitor")
		programtest.Until(t, "the schema", func() bool { return inspect(t, s).Schema == driver.Schema })
		assert.Empty(t, inspect(t, s).Missing)
		upgraded := time.Now()

		add("lubdub", "new-to-old", "notes", "elder")
		add(old, "old-to-new", "notes", "junior")
		f.Write("held.go", "")
		for id, result := range map[string]string{"held": "old ", "waiting": "new ", "new-to-old": "old ", "old-to-new": "new "} {
			task := f.await(id, completed)
			assert.Equal(t, []any{result, 0}, []any{task.Results, task.Attempts}, id)
		}
		programtest.Until(t, "the released sidecar's next beat", func() bool {
			report := fleettest.Must(failover.Check(t.Context(), db, failover.CheckOptions{Agents: []string{"gateway"}}))
			return *report.Agents[0].InfraAgeSeconds < report.CheckedAt.Sub(upgraded).Seconds()
		})
		for _, check := range []string{released(t, "failover-check"), "failover-check"} {
			f.try(check, "--tier", "infra", "--require-monitor")
		}
		assert.NotRegexp(t, "AGENT_|TASK_|FLEET_", f.try("lubdub", "events"), "nobody was convicted")

		// A task that the released worker hands back goes on under a new one, from its checkpoint.
		add("lubdub", "moved", "hold", "elder")
		f.await("moved", func(task fleet.Task) bool { return task.Checkpoint == "half" })
		for _, p := range []*programtest.Process{sidecar, worker, monitor, newWorker, newMonitor} {
			require.True(t, p.Running(), p.Stderr())
		}
		worker.Signal(syscall.SIGTERM)
		worker.Wait()
		f.Write("moved.go", "")
		f.Start("lubdub", "work", "elder", "--", script, "new", "lubdub")
		assert.Equal(t, "new half", f.await("moved", completed).Results)

		monitor.Signal(syscall.SIGTERM)
		newMonitor.Signal(syscall.SIGTERM)
		assert.Equal(t, []int{0, 0}, []int{monitor.Wait().Status, newMonitor.Wait().Status})
		for _, verb := range []string{"task list", "task show done", "task show moved", "events", "policy"} {
			f.readsAlike(strings.Fields(verb)...)
		}
		assert.Contains(t, f.try("lubdub", "run", "list", "p"), "gateway")
		ran := string(fleettest.Must(os.ReadFile(filepath.Join(f.Dir, "ran"))))
		assert.ElementsMatch(t, []string{"done", "held", "waiting", "new-to-old", "old-to-new", "moved"}, strings.Fields(ran))
	})
}

// readsAlike asserts that this release shows all that the released one does.
func (f mixedFleet) readsAlike(verb ...string) {
	f.t.Helper()
	read := func(program string) (value any) {
		require.NoError(f.t, json.Unmarshal([]byte(f.try(append([]string{program, "--json"}, verb...)...)), &value))
		return value
	}
	want := read(f.old)
	require.NotEmpty(f.t, want, verb)
	assertHas(f.t, fmt.Sprint(verb), want, read("lubdub"))
}
