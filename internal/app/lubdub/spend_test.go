package lubdub_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestBudgetsAndStopsFromTheCommandLine(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t, storetest.SQLite(t).Env()...)
	folder, err := os.MkdirTemp("", "spend") // short, as a socket's path has to be
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	path := filepath.Join(folder, "s")
	sidecar := sh.Start("heartbeat-writer", "--agents", "a,b", "--socket", path, "--budget", "$3/day")
	client := agentapi.NewClient(path)
	defer client.Close()
	aborted := func(r activity.Report, reason string) {
		t.Helper()
		programtest.Until(t, "the abort of "+r.Turn, func() bool {
			reply, _ := client.Report(t.Context(), activity.Batch{Reports: []activity.Report{r}})
			for _, abort := range reply.Abort {
				if abort.Turn == r.Turn {
					return assert.Contains(t, abort.Reason, reason)
				}
			}
			return false
		})
	}

	aborted(activity.Report{
		Agent: "a", Turn: "dear", Event: "result", Call: "c", Model: "claude-sonnet-4-5", Usage: fleet.Usage{Input: 1e6},
	}, "its budget of $3 a day is spent")
	programtest.Until(t, "the budget", func() bool {
		budgets := programtest.JSON[fleet.Spending](sh, "lubdub", "spend").Budgets
		return len(budgets) == 2 && budgets[0].Fill == 1
	})
	assert.Regexp(t,
		`(?s)^\$3.00 and 1,000,000 tokens since .*\na +claude-sonnet-4-5 +\$3.00 +1000000 .*\na +day +\$3.00 +\$3.00 +100%`,
		sh.OK("lubdub", "spend"))
	assert.Contains(t, sh.Run("lubdub", "agent", "resume", "a").Stderr, "a is still braked")

	assert.Equal(t, 2, sh.Run("lubdub", "agent", "stop").Status, "neither a name nor --all")
	assert.Contains(t, sh.OK("lubdub", "agent", "stop", "--all"), "stopped 2 agents")
	aborted(activity.Report{Agent: "b", Turn: "any", Event: "output"}, "an operator has stopped the agent")
	assert.Contains(t, sh.OK("lubdub", "agent", "resume", "--all"), "resumed 2 stopped agents")

	sidecar.Signal(syscall.SIGTERM)
	sidecar.Wait()
	assert.Contains(t, sh.Run("heartbeat-writer", "--budget", "0/day").Stderr, "single quotes")
}
