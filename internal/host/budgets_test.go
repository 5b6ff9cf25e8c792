package host_test

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/host/succession"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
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
			onAHost(t, func(f hosted) {
				f.Apply("agents: {a: {budget: {" + c.budget + ": $5}}}")
				f.Add("t")
				owner := f.claim()
				for i, turn := range c.turns {
					for _, r := range turn {
						r.Turn, r.Task, r.Token, r.Proxy = string(rune('x'+i)), "t", owner.Token, c.proxy
						fleettest.Must(f.host.Report(f.Ctx, activity.Batch{Reports: []report{r}}))
					}
				}
				err := f.host.Complete(f.Ctx, "t", agentapi.CompleteRequest{Owner: owner, Result: "400"})
				if c.want[0] != fleet.Completed {
					assert.ErrorIs(f, err, fleet.ErrClaimLost)
				}
				assert.Equal(f, c.want, []any{f.Task("t").Status, f.Task("t").Attempts})
				assert.Empty(f, f.Member("a").Cooldowns)
			})
		})
	}
}

// hosted is a host of the agent a. Its turns are told as a proxy tells them.
type hosted struct {
	*fleettest.Fleet
	host *host.Host
}

func onAHost(t *testing.T, test func(p hosted)) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		h := fleettest.Must(host.New(f.DB, host.Options{Agents: []string{"a"}, Log: slog.New(slog.DiscardHandler)}))
		defer h.Close()
		test(hosted{f, h})
	})
}

func (p hosted) claim() agentapi.Owner {
	return agentapi.Owner{Token: fleettest.Must(p.host.Claim(p.Ctx, "a", agentapi.ClaimRequest{})).Task.Token}
}

func (p hosted) tell(turn string, owner agentapi.Owner, reports ...activity.Report) (reply activity.Reply) {
	for _, r := range reports {
		r.Turn, r.Task, r.Token, r.Proxy = turn, "t", owner.Token, true
		reply = fleettest.Must(p.host.Report(p.Ctx, activity.Batch{Reports: []activity.Report{r}}))
	}
	return reply
}

func TestALargeTaskThatTheProxyStoppedIsNotCompletedEither(t *testing.T) {
	onAHost(t, func(p hosted) {
		p.Apply("agents: {a: {budget: {task: $5}}}")
		fleettest.Must(p.host.Enqueue(p.Ctx, agentapi.TaskRequest{ID: "t", Description: strings.Repeat("x", 100<<10)}))
		owner := p.claim()
		p.tell("x", owner, activity.Report{Event: "result", Call: "m", Usage: fleet.Usage{CostUSD: 5}},
			activity.Report{Event: "end", Outcome: "aborted"})
		assert.ErrorIs(p, p.host.Complete(p.Ctx, "t", agentapi.CompleteRequest{Owner: owner}), fleet.ErrClaimLost)
		assert.Equal(p, fleet.Failed, p.Task("t").Status)
	})
}

func TestATurnThatOutlivesItsClaimCostsTheNextClaimNothing(t *testing.T) {
	onAHost(t, func(p hosted) {
		p.Add("t")
		first := p.claim()
		p.tell("old", first, activity.Report{Event: "tool", Call: "c"})
		fleettest.Must(p.Op.ChangeTask(p.Ctx, "release", "t"))
		time.Sleep(3 * time.Second)
		assert.Len(p, p.tell("old", first, activity.Report{Event: "output"}).Abort, 1)
		assert.Empty(p, p.host.Held("a"))

		second := p.claim()
		p.tell("new", second, activity.Report{Event: "model", Call: "m"})
		assert.Equal(p, []activity.HeldClaim{{Task: "t", Token: second.Token}}, p.host.Held("a"))
	})
}

func TestAClaimWhoseWorkerDiedHidesNoOtherFromTheProxy(t *testing.T) {
	onAHost(t, func(p hosted) {
		fleettest.Must(p.host.Report(p.Ctx, activity.Batch{Proxy: true}))
		p.Add("abandoned")
		p.claim()
		fleettest.Must(p.Op.ChangeTask(p.Ctx, "cancel", "abandoned"))
		p.Add("t")
		next := p.claim()
		assert.Equal(p, []activity.HeldClaim{{Task: "t", Token: next.Token}}, p.host.Held("a"))
	})
}

func TestABrakeInAnOutageCostsNoAttemptWhenItsHostEnds(t *testing.T) {
	crash := records.Exit{Detail: "exited with status 1"}
	for name, restarts := range map[string]bool{"in the outage": true, "just after it": false} {
		t.Run(name, func(t *testing.T) {
			fleettest.Bubble(t, func(f *fleettest.Fleet) {
				f.Apply("agents: {a: {budget: {day: $5}}}")
				f.Add("t")
				first, exit := runHost(f)
				owner := first.claim()
				first.tell("x", owner, activity.Report{Event: "model", Call: "m"})
				time.Sleep(time.Second)
				f.Store.FailWith(fleettest.ErrAway)
				first.tell("x", owner, activity.Report{Event: "result", Call: "m", Usage: fleet.Usage{CostUSD: 5}})
				time.Sleep(20 * time.Second)
				if restarts {
					assert.Error(f, exit(crash))
					_, exit = runHost(f)
					time.Sleep(20 * time.Second)
					f.Store.FailWith(nil)
					time.Sleep(time.Minute)
				} else {
					f.Store.FailWith(nil)
				}
				f.OK(exit(crash))
				assert.Equal(f, []any{fleet.Pending, 0}, []any{f.Task("t").Status, f.Task("t").Attempts})
			})
		})
	}
}

// runHost runs a host of the agent a with a lock, as the programs do, until its exit.
func runHost(f *fleettest.Fleet) (_ hosted, exit func(records.Exit) error) {
	log := slog.New(slog.DiscardHandler)
	h := fleettest.Must(host.New(f.DB, host.Options{Agents: []string{"a"}, Machine: fleettest.Must(os.Hostname()), Log: log}))
	h.Lock = succession.Hold(h.Writer.Instance(), log)
	h.Lock.Vouch(0)
	stop := timing.Go(f.Ctx, func(ctx context.Context) { _ = h.Run(ctx) })
	time.Sleep(time.Second)
	return hosted{f, h}, func(exit records.Exit) error {
		stop()
		return h.Exit(f.Ctx, exit)
	}
}
