package lubdub_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

func hook(sh *programtest.Shell, event string) programtest.Result {
	return sh.Run("sh", "-c", `printf %s "$0" | lubdub hook claude`, `{"session_id": "s", "hook_event_name": `+event+"}")
}

func TestAHookReportsToItsSidecarAndPassesOnAnAbort(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t, "LUBDUB_SOCKET=socket", "LUBDUB_AGENT=pair")
	sh.Start("heartbeat-writer", "--agents", "pair,other")
	sh.OK("failover-check", "--tier", "infra", "--wait", "90")
	shows := func(activity failover.Activity) {
		programtest.Until(t, string(activity), func() bool {
			return programtest.JSON[failover.Report](sh, "lubdub", "status").Agents[1].Activity == activity
		})
	}

	assert.Zero(t, hook(sh, `"UserPromptSubmit"`))
	assert.Zero(t, hook(sh, `"PermissionRequest", "tool_name": "Bash"`))
	shows(failover.Waiting)
	sh.OK("lubdub", "turn", "abort", "pair", "s")
	programtest.Until(t, "the session to be told", func() bool {
		return strings.Contains(hook(sh, `"PostToolBatch"`).Stdout, `{"continue":false,"stopReason":"lubdub stopped this turn: `)
	})
	shows(failover.Idle)
	assert.Zero(t, hook(sh, `"UserPromptSubmit"`), "the next prompt is free to run")
}

func TestAHookNeverFailsItsSession(t *testing.T) {
	t.Parallel()
	folder, err := os.MkdirTemp("", "hook") // a socket's path has to be short
	require.NoError(t, err)
	defer func() { _ = os.RemoveAll(folder) }()
	frozen, err := net.Listen("unix", filepath.Join(folder, "socket"))
	require.NoError(t, err)
	defer func() { _ = frozen.Close() }()

	sh := programtest.New(t, "LUBDUB_LOG_FORMAT=wrong", "NEO4J_URI=wrong")
	for _, path := range []string{"", "gone", frozen.Addr().String()} {
		for _, event := range []string{`"Stop"`, `"New"`, "\xff{"} {
			result := hook(sh.With("LUBDUB_SOCKET="+path), event)
			assert.Equal(t, []any{0, ""}, []any{result.Status, result.Stdout}, "%s %s", path, event)
		}
	}
}
