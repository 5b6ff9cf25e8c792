package sidecar_test

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// socketPath is short enough for a socket, which a test's own folder need not be.
func socketPath(t *testing.T) string {
	folder := fleettest.Must(os.MkdirTemp("", "socket"))
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return filepath.Join(folder, "s")
}

func connect(t *testing.T, path string) agentapi.Client {
	client := agentapi.NewClient(path)
	t.Cleanup(client.Close)
	programtest.Until(t, "the socket", func() bool {
		_, err := client.Binding(t.Context())
		return err == nil
	})
	return client
}

func activityOf(sh *programtest.Shell) failover.Activity {
	if agents := check(sh).Agents; len(agents) > 0 {
		return agents[0].Activity
	}
	return ""
}

var inATool = activity.Batch{Reports: []activity.Report{{Turn: "r", Event: "tool", Tool: "bash"}}}

func TestEachFormServesASocket(t *testing.T) {
	t.Parallel()
	gateway := fleettest.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = gateway.Close() })
	for name, form := range map[string][]string{
		"wrapper":    {"--", "sleep", "600"},
		"background": {"--watch-pid", fmt.Sprint(os.Getpid())},
		"probe":      {"--probe", "tcp://" + gateway.Addr().String()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh, path := programtest.New(t), socketPath(t)
			p := sh.With("LUBDUB_SOCKET=" + path).Start(append([]string{sidecar, "--agents", "a"}, form...)...)
			client := connect(t, path)
			assert.Equal(t, fs.FileMode(0o600), fleettest.Must(os.Stat(path)).Mode().Perm())
			fleettest.Must(client.Report(t.Context(), inATool))
			programtest.Until(t, "the turn", func() bool { return activityOf(sh) == "working" })

			sh.OK("lubdub", "task", "add", "--id", "job", "text")
			claim := fleettest.Must(client.Claim(t.Context(), "a", agentapi.ClaimRequest{}))
			request := agentapi.CompleteRequest{Owner: agentapi.Owner{Token: claim.Task.Token}}
			require.NoError(t, client.Complete(t.Context(), "job", request))
			assert.Equal(t, fleet.Completed, task(sh).Status)

			p.Signal(syscall.SIGTERM)
			p.Wait()
			assert.NoFileExists(t, path)
		})
	}
}

func TestOnlyADeadSocketIsReplaced(t *testing.T) {
	t.Parallel()
	sh, path := programtest.New(t), socketPath(t)
	first := sh.Start(sidecar, "--agents", "a", "--socket", path)
	client := connect(t, path)
	before := fleettest.Must(client.Report(t.Context(), activity.Batch{}))

	refused := sh.Run(sidecar, "--agents", "b", "--socket", path)
	assert.Equal(t, 1, refused.Status)
	assert.Contains(t, refused.Stderr, "another process serves it")
	nested := sh.With("LUBDUB_SOCKET="+path).OK(sidecar, "--agents", "b", "--",
		"sh", "-c", `test -S "$LUBDUB_SOCKET" && echo "$LUBDUB_SOCKET"`)
	assert.NotEqual(t, path, strings.TrimSpace(nested))
	assert.NoDirExists(t, filepath.Dir(strings.TrimSpace(nested)))
	assert.Equal(t, before, fleettest.Must(client.Report(t.Context(), activity.Batch{})))

	first.Signal(syscall.SIGKILL)
	first.Wait()
	sh.Start(sidecar, "--agents", "a", "--socket", path)
	assert.NotEqual(t, before.Sidecar, fleettest.Must(connect(t, path).Report(t.Context(), activity.Batch{})).Sidecar)

	file := filepath.Join(filepath.Dir(path), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	assert.Contains(t, sh.Run(sidecar, "--socket", file).Stderr, "no socket")
	assert.FileExists(t, file)
}

func TestAFreezeCountsAgainstNoTurn(t *testing.T) {
	t.Parallel()
	sh, path := programtest.New(t), socketPath(t)
	sh.OK("lubdub", "apply", sh.Write("fleet.yaml",
		"policy: {beat_interval: 1s, functional_threshold: 3s, tool_expect: 1s, stuck_warn: 4s, stuck_dead: 8s}"))
	p := sh.Start(sidecar, "--agents", "a", "--socket", path)
	client := connect(t, path)
	awaitStatus(t, sh, failover.StatusOK)
	fleettest.Must(client.Report(t.Context(), inATool))
	p.Signal(syscall.SIGSTOP)
	time.Sleep(10 * time.Second)
	p.Signal(syscall.SIGCONT)
	assert.Empty(t, fleettest.Must(client.Report(t.Context(), activity.Batch{WaitSeconds: 1})).Abort)
	programtest.Until(t, "the abort", func() bool {
		return len(fleettest.Must(client.Report(t.Context(), activity.Batch{WaitSeconds: 1})).Abort) == 1
	})
}

func TestASidecarThatComesBackWithNoSocketLeavesNoTurnToHang(t *testing.T) {
	t.Parallel()
	sh, path := programtest.New(t), socketPath(t)
	first := sh.Start(sidecar, "--agents", "a", "--socket", path)
	start := activity.Batch{Reports: []activity.Report{{Turn: "r", Event: activity.EventStart}}}
	_, err := connect(t, path).Report(t.Context(), start)
	require.NoError(t, err)
	programtest.Until(t, "the turn to be stored", func() bool { return activityOf(sh) == failover.Working })
	first.Signal(syscall.SIGKILL)
	first.Wait()

	sh.Start(sidecar, "--agents", "a")
	programtest.Until(t, "the turn to be cleared", func() bool { return activityOf(sh) == failover.Idle })
}
