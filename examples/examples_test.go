// Package examples_test runs the example agents against the built programs.
package examples_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

const agent = "counter"

func example(name string) string { return filepath.Join(programtest.Root(), "examples", name) }

func TestGo(t *testing.T) {
	checkAgent(t, func(sh *programtest.Shell) *programtest.Process {
		program := filepath.Join(sh.Dir, "agent")
		sh.OK("go", "build", "-C", example("go"), "-buildvcs=false", "-o", program)
		return sh.Start(program, agent)
	})
}

func TestShell(t *testing.T) {
	programtest.Need(t, "bash", "--version")
	checkAgent(t, func(sh *programtest.Shell) *programtest.Process {
		return sh.Start("heartbeat-writer", "--agents", agent, "--", example("shell/agent.sh"), agent)
	})
}

func TestPython(t *testing.T) {
	programtest.Need(t, "python3", "-c", "int | str")
	checkAgent(t, func(sh *programtest.Shell) *programtest.Process {
		sh = sh.With("LUBDUB_TOKEN=a-token-for-the-example", "PYTHONDONTWRITEBYTECODE=1",
			"PYTHONPATH="+example("../integrations/python/src"))
		sh = sh.With("LUBDUB_URL=" + loseFirstReplies(t, sh.Start("lubdub", "monitor", "--listen", "127.0.0.1:0").URL()))

		refused := sh.With("LUBDUB_TOKEN=wrong").Run("python3", example("python/agent.py"), agent)
		assert.Equal(t, 1, refused.Status)
		assert.Regexp(t, `(?m)^agent\.py: .*token`, refused.Stderr)

		return sh.Start("python3", example("python/agent.py"), agent)
	})
}

// loseFirstReplies returns the address of a proxy that passes on every call, but
// drops the first good reply to each kind of call that the client has to repeat.
func loseFirstReplies(t *testing.T, monitor string) string {
	target, err := url.Parse(monitor)
	require.NoError(t, err)
	var lost sync.Map
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ModifyResponse: func(reply *http.Response) error {
			if reply.StatusCode >= http.StatusBadRequest {
				return nil
			}
			if _, already := lost.LoadOrStore(path.Base(reply.Request.URL.Path), true); !already {
				return http.ErrAbortHandler
			}
			return nil
		},
	})
	t.Cleanup(server.Close)
	return server.URL
}

// checkAgent gives an agent one task of each kind, and stops it.
func checkAgent(t *testing.T, start func(*programtest.Shell) *programtest.Process) {
	t.Parallel()
	ctx, store := t.Context(), storetest.SQLite(t)
	db := store.Open(t)
	operator := failover.NewOperator(db)
	add := func(id, text string) {
		_, err := delegation.Enqueue(ctx, db, delegation.Request{ID: id, Description: text})
		require.NoError(t, err)
	}
	task := func(id string) fleet.Task {
		found, err := operator.Task(ctx, id)
		require.NoError(t, err)
		return found
	}
	report := func() failover.AgentReport {
		report, err := failover.Check(ctx, db, failover.CheckOptions{Agents: []string{agent}})
		require.NoError(t, err)
		return report.Agents[0]
	}

	add("resumed", "counted already\nthree more words")
	claim, err := heartbeat.NewAgent(db, "earlier").Claim(ctx)
	require.NoError(t, err)
	require.NoError(t, claim.Progress(ctx, heartbeat.Progress{Checkpoint: "1 100"}))
	require.NoError(t, claim.Release(ctx))
	const awkward = "--a/b c?'"
	add(awkward, "it's $(exit) \"naïve\"\n\n* `false`")
	add("refused", "!refuse")
	add("limited", "two words\n!busy")

	process := start(programtest.New(t, store.Env()...))
	programtest.Until(t, "the last task to rest the agent", func() bool {
		require.True(t, process.Running(), process.Stderr())
		return report().Degraded && task("limited").Status == fleet.Pending
	})
	assert.Equal(t, "103 words", task("resumed").Results)
	assert.Equal(t, "5 words", task(awkward).Results)
	assert.Equal(t, fleet.Failed, task("refused").Status)
	assert.Contains(t, task("refused").ErrorMessage, "the model refused")
	assert.Equal(t, "1 2", task("limited").Checkpoint)
	assert.Zero(t, task("limited").Attempts)
	assert.Equal(t, fleet.ReasonRateLimit, report().Cooldowns[0].Reason)
	programtest.Until(t, "both heartbeats", func() bool { return report().State == failover.Healthy })

	process.Signal(syscall.SIGTERM)
	assert.Contains(t, []int{0, 128 + int(syscall.SIGTERM)}, process.Wait().Status, process.Stderr())
	assert.Equal(t, failover.Dead, report().State, "its exit was reported")
}
