package host_test

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestWorkThatTheProxyStoppedCompletesNoTask(t *testing.T) {
	type report = activity.Report
	call := report{Event: "model", Call: "m"}
	dear := report{Event: "result", Call: "m", Usage: fleet.Usage{CostUSD: 5}}
	cut, done := report{Event: "end", Outcome: "aborted"}, report{Event: "end", Outcome: "ok"}
	for name, c := range map[string]struct {
		budget string
		proxy  bool
		turns  [][]report
		want   []any // the task's status, and the attempts that it has used
	}{
		"at the task's budget":      {"task", true, [][]report{{call, dear, cut}}, []any{fleet.Failed, 1}},
		"also after another try":    {"task", true, [][]report{{call, dear, cut}, {call, cut}}, []any{fleet.Failed, 1}},
		"by a brake":                {"day", true, [][]report{{call, dear, cut}}, []any{fleet.Pending, 0}},
		"unless it had its answer":  {"task", true, [][]report{{call, dear, done}}, []any{fleet.Completed, 0}},
		"unless it went on":         {"turn", true, [][]report{{call, dear, cut}, {call, done}}, []any{fleet.Completed, 0}},
		"unless it knows of aborts": {"task", false, [][]report{{call, dear, cut}}, []any{fleet.Completed, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			fleettest.Bubble(t, func(f *fleettest.Fleet) {
				f.Apply("agents: {a: {budget: {" + c.budget + ": $5}}}")
				f.Add("t")
				h := fleettest.Must(host.New(f.DB, host.Options{Agents: []string{"a"}, Log: slog.New(slog.DiscardHandler)}))
				defer h.Close()
				token := fleettest.Must(h.Claim(f.Ctx, "a", agentapi.ClaimRequest{})).Task.Token
				for i, turn := range c.turns {
					for _, r := range turn {
						r.Turn, r.Task, r.Token, r.Proxy = string(rune('x'+i)), "t", token, c.proxy
						fleettest.Must(h.Report(f.Ctx, activity.Batch{Reports: []report{r}}))
					}
				}
				err := h.Complete(f.Ctx, "t", agentapi.CompleteRequest{Owner: agentapi.Owner{Token: token}, Result: "400"})
				if c.want[0] != fleet.Completed {
					assert.ErrorIs(f, err, fleet.ErrClaimLost)
				}
				assert.Equal(f, c.want, []any{f.Task("t").Status, f.Task("t").Attempts})
				assert.Empty(f, f.Member("a").Cooldowns)
			})
		})
	}
}
