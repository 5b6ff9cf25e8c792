package budget_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/host/succession"
	"github.com/lubdub-go/lubdub/internal/host/turns"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

type report = activity.Report

// process is one host of an agent, each of whose calls costs a dollar.
type process struct {
	*fleettest.Fleet
	manager         *turns.Manager
	agent, instance string
	writer          *heartbeat.Writer
	end             func()
}

// withPrices runs test on fake time, from midnight on the first of a month.
func withPrices(t *testing.T, policy, agents string, test func(f *fleettest.Fleet)) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		f.Apply(fleetFile(policy, agents))
		test(f)
	})
}

func fleetFile(policy, agents string) string {
	return fmt.Sprintf("policy: {prices: {m: {input: 1000, output: 0}}, %s}\nagents: {%s}", policy, agents)
}

func start(f *fleettest.Fleet, agent string, limits ...string) *process {
	p, log := &process{Fleet: f, agent: agent, instance: random.ID()}, slog.New(slog.DiscardHandler)
	p.writer = f.Writer([]string{agent}, heartbeat.WithInstance(p.instance))
	_ = p.writer.Beat(f.Ctx) // the store may be away
	journal := succession.OpenJournal("memory", []string{agent})
	// A handle of its own, which has not read the policy.
	p.manager = turns.New(storeio.From(storeio.Wrap(f.Store)), p.instance, []string{agent}, log)
	p.manager.Meter().SetJournal(journal)
	p.manager.Meter().SetLimits("", fleettest.Must(spend.ParseLimits(limits)))
	ctx, cancel := context.WithCancel(f.Ctx)
	var running sync.WaitGroup
	running.Go(func() { p.manager.Run(ctx) })
	p.end = sync.OnceFunc(func() { cancel(); running.Wait(); journal.Close() })
	f.Cleanup(p.end)
	return p
}

// tell sends a report, and returns why its turn has to end, or "".
func (p *process) tell(r report) string {
	for _, abort := range fleettest.Must(p.manager.Report(p.Ctx, activity.Batch{Reports: []report{r}})).Abort {
		if abort.Turn == r.Turn {
			return abort.Reason
		}
	}
	return ""
}

// calls makes up to so many calls in a turn, and returns how many it was let make.
func (p *process) calls(turn report, most int) (made int, why string) {
	for ; made < most; made++ {
		turn.Event, turn.Call, turn.Model, turn.Usage = "model", random.ID(), "m", fleet.Usage{}
		if why = p.tell(turn); why != "" {
			break
		}
		turn.Event, turn.Usage = "result", fleet.Usage{Input: 1000}
		p.tell(turn)
	}
	return made, why
}

// turn is calls in a turn of their own.
func (p *process) turn(most int) (made int, why string) {
	id := random.ID()
	defer p.tell(report{Turn: id, Event: "end"})
	return p.calls(report{Turn: id}, most)
}

func (p *process) made(most int) int {
	made, _ := p.turn(most)
	return made
}

// serve claims a task, and works on it for up to so many calls.
func (p *process) serve(most int) (*heartbeat.Claim, int) {
	claim, id := p.Claim(p.agent, heartbeat.WithInstance(p.instance)), random.ID()
	defer p.tell(report{Turn: id, Event: "end"})
	p.tell(report{Turn: id, Event: "start", Task: claim.ID, Token: claim.Token})
	made, _ := p.calls(report{Turn: id}, most)
	return claim, made
}

func after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func spent(f *fleettest.Fleet) fleet.Spending {
	after(6 * time.Second)
	return fleettest.Must(f.Op.Spending(f.Ctx, 24*time.Hour))
}

func TestATurnEndsAtItsBudgetWithThoseThatWorkForIt(t *testing.T) {
	withPrices(t, "budget: {turn: $5}", "", func(f *fleettest.Fleet) {
		p := start(f, "a")
		p.calls(report{Turn: "parent"}, 2)
		made, why := p.calls(report{Turn: "child", Parent: "parent"}, 99)
		assert.Equal(t, []any{3, "its budget of $5 a turn is spent, with $5.00"}, []any{made, why})
		assert.Equal(t, why, p.tell(report{Turn: "parent", Event: "output"}))
		assert.Equal(t, 5, p.made(99), "the next turn has its own")

		a := spent(f).Agents[0]
		assert.Equal(t, []any{10.0, int64(10_000), int64(2)}, []any{a.CostUSD, a.Tokens, a.Aborts})
		assert.InDelta(t, 5, f.Member("a").LatestTurns[0].CostUSD, 0)
	})
}

func TestADaysBudgetBrakesUntilMidnightOrARaise(t *testing.T) {
	withPrices(t, "", "a: {budget: {day: $10}}", func(f *fleettest.Fleet) {
		p := start(f, "a")
		assert.Equal(t, 8, p.made(8))
		after(time.Second)
		f.Pass()
		assert.Equal(t, []string{"SPEND_HIGH/a"}, f.Problems())
		made, why := p.turn(99)
		assert.Equal(t, []any{2, "its budget of $10 a day is spent until Jan 2 00:00 UTC"}, []any{made, why})
		assert.Zero(t, p.made(99))
		assert.Equal(t, 3, start(f, "b").made(3))

		assert.Equal(t, []fleet.Budget{{
			Agent: "a", Period: "day", Unit: "usd", Limit: 10, Spent: 10, Fill: 1,
			Until: time.Date(2000, 1, 2, 0, 0, 0, 0, time.UTC),
		}}, spent(f).Budgets)
		assert.Len(t, f.Events(fleet.CodeBudgetSpent), 1, "with no pass of a monitor")
		assert.Empty(t, f.Events(fleet.CodeTurnAborted))
		assert.Equal(t, why, f.Health("a").Brake)
		stats := fleettest.Must(f.Op.Stats(f.Ctx, time.Hour))[0]
		assert.Equal(t, []any{"a", int64(2), int64(0), int64(1)},
			[]any{stats.Agent, stats.Turns, stats.Aborts, stats.BudgetsSpent})
		f.Pass()
		assert.Equal(t, []string{"BUDGET_SPENT/a"}, f.Problems())

		f.Apply(fleetFile("", "a: {budget: {day: $11}}"))
		after(2 * time.Second)
		assert.Equal(t, 1, p.made(99))
		after(24 * time.Hour)
		f.Pass()
		assert.NotContains(t, f.Problems(), "BUDGET_SPENT/a")
		assert.Equal(t, 11, p.made(99))
	})
}

func TestHostsShareTheBudgetsOfAnAgentAndOfTheFleet(t *testing.T) {
	withPrices(t, "budget: {month: 15k tokens}", "a: {budget: {hour: $10}}", func(f *fleettest.Fleet) {
		first, second, other := start(f, "a"), start(f, "a"), start(f, "b")
		assert.Equal(t, 6, first.made(6))
		after(time.Second)
		assert.Equal(t, 4, second.made(99))
		after(time.Second)
		made, why := other.turn(99)
		assert.Equal(t, []any{5, "the fleet's budget of 15,000 tokens a month is spent until Feb 1 00:00 UTC"}, []any{made, why})
		after(time.Second)
		assert.ElementsMatch(t, []string{"BUDGET_SPENT/a", "BUDGET_SPENT/fleet"}, f.Problems())
	})
}

func TestAProcesssOwnLimitGoesByTheStoredCounts(t *testing.T) {
	withPrices(t, "", "", func(f *fleettest.Fleet) {
		assert.Equal(t, 3, start(f, "a").made(3))
		after(6 * time.Second)
		assert.Equal(t, 2, start(f, "a", "$5/day").made(99))
		assert.InDelta(t, 1, spent(f).Budgets[0].Fill, 0)
		f.Pass()
		assert.Equal(t, []string{"BUDGET_SPENT/a"}, f.Problems())
	})
}

func TestBudgetsHoldThroughARestartInAnOutageAndALostReply(t *testing.T) {
	withPrices(t, "", "a: {budget: {day: $10}}", func(f *fleettest.Fleet) {
		p := start(f, "a")
		after(time.Second)
		assert.Equal(t, 3, p.made(3))
		f.Store.OnNextWrite(func(write func() error) error {
			f.OK(write())
			f.Store.FailWith(fleettest.ErrAway)
			return fleettest.ErrAway
		})
		after(time.Minute)
		assert.Equal(t, 3, p.made(3))
		p.end()

		p = start(f, "a")
		assert.Equal(t, 4, p.made(99))
		after(time.Minute)
		f.Store.FailWith(nil)
		after(time.Second)
		assert.InDelta(t, 10, spent(f).CostUSD, 0)
		assert.Zero(t, p.made(99))
	})
}

func TestASilentStoreHoldsUpOneReplyBriefly(t *testing.T) {
	withPrices(t, "", "", func(f *fleettest.Fleet) {
		p := start(f, "a")
		after(time.Second)
		f.Store.FallSilent()
		began := time.Now()
		assert.Equal(t, 20, p.made(20))
		assert.Equal(t, 500*time.Millisecond, time.Since(began))
	})
}

func TestATaskFailsForGoodAtItsBudgetOverAllAttempts(t *testing.T) {
	withPrices(t, "budget: {task: $5}", "", func(f *fleettest.Fleet) {
		f.Add("t")
		p := start(f, "a")
		claim, _ := p.serve(3)
		f.OK(claim.Fail(f.Ctx, errors.New("boom")))
		after(10 * time.Second)
		claim, made := start(f, "b").serve(99)
		assert.Equal(t, 2, made)
		f.OK(claim.Release(f.Ctx))

		task := fleettest.Must(f.Op.Task(f.Ctx, "t"))
		assert.Equal(t, []any{fleet.Failed, "its budget of $5 a task is spent, with $5.00"},
			[]any{task.Status, task.ErrorMessage})
		assert.Equal(t, []float64{5, 3, 2}, []float64{task.CostUSD, task.History[0].CostUSD, task.History[1].CostUSD})
		assert.Equal(t, []fleet.TaskSpending{{Task: "t", CostUSD: 5, Tokens: 5000}}, spent(f).Agents[1].Tasks)

		fleettest.Must(f.Op.ChangeTask(f.Ctx, "retry", "t"))
		claim, made = p.serve(5)
		assert.Equal(t, 5, made, "a retry starts afresh")
		assert.NoError(t, claim.Complete(f.Ctx, "done"), "and work that is finished is kept, whatever it cost")
	})
}

func TestABrakedTaskGoesBackWithNoAttemptUsedHoweverItsClaimEnds(t *testing.T) {
	for name, end := range map[string]func(*process, *heartbeat.Claim) error{
		"an error": func(p *process, c *heartbeat.Claim) error { return c.Fail(p.Ctx, errors.New("400")) },
		"for good": func(p *process, c *heartbeat.Claim) error {
			return c.Fail(p.Ctx, &heartbeat.Failure{Permanent: true, Reason: fleet.ReasonAgentError})
		},
		"a crash": func(p *process, _ *heartbeat.Claim) error {
			return p.writer.ReportExit(p.Ctx, heartbeat.Exit{Detail: "exited with status 1"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			withPrices(t, "", "a: {budget: {hour: $2}}", func(f *fleettest.Fleet) {
				f.Add("t")
				p := start(f, "a")
				claim, _ := p.serve(99)
				f.OK(end(p, claim))
				task := f.Task("t")
				assert.Equal(t, []any{fleet.Pending, 0}, []any{task.Status, task.Attempts})
				assert.Empty(t, f.Member("a").Cooldowns)
				assert.Contains(t, f.NothingFor("a"), "its budget of $2 an hour is spent")
				assert.Equal(t, []string{"BUDGET_SPENT/a"}, f.Problems())
			})
		})
	}
}

func TestAStopReachesBusyAndIdleHostsWithinTwoSeconds(t *testing.T) {
	withPrices(t, "", "", func(f *fleettest.Fleet) {
		f.Add("t")
		busy, idle := start(f, "a"), start(f, "b")
		f.Claim("a", heartbeat.WithInstance(busy.instance))
		busy.tell(report{Turn: "open", Event: "tool", Call: "c"})
		after(time.Minute + time.Millisecond)

		assert.Equal(t, []string{"a", "b"}, fleettest.Must(f.Op.Stop(f.Ctx, failover.All)))
		stoppedAt := time.Now()
		reply := fleettest.Must(busy.manager.Report(f.Ctx, activity.Batch{WaitSeconds: 20}))
		require.Len(t, reply.Abort, 1)
		assert.Less(t, time.Since(stoppedAt), 2*time.Second)
		assert.Equal(t, "an operator has stopped the agent", idle.tell(report{Turn: "new", Event: "start"}))
		assert.Equal(t, []any{fleet.Pending, 0}, []any{f.Task("t").Status, f.Task("t").Attempts})

		fleettest.Must(f.Op.Resume(f.Ctx, "b"))
		after(2 * time.Second)
		assert.Equal(t, []int{0, 3}, []int{busy.made(3), idle.made(3)})
		assert.Empty(t, f.Events(fleet.CodeTurnAborted))
	})
}

func TestTheFirstTaskAfterAResumeMeetsNoStaleBrake(t *testing.T) {
	withPrices(t, "", "", func(f *fleettest.Fleet) {
		p := start(f, "a")
		f.Add("t")
		fleettest.Must(f.Op.Stop(f.Ctx, "a"))
		assert.Zero(t, p.made(3))
		after(100 * time.Millisecond)
		fleettest.Must(f.Op.Resume(f.Ctx, "a"))
		_, made := p.serve(3)
		assert.Equal(t, 3, made)
	})
}

func TestTurnsThatStartTogetherOnOneTaskWaitForOneRead(t *testing.T) {
	withPrices(t, "budget: {task: $5}", "", func(f *fleettest.Fleet) {
		f.Add("t")
		p := start(f, "a")
		p.made(1)
		claim := p.Claim("a", heartbeat.WithInstance(p.instance))
		one := report{Turn: "one", Event: "start", Task: "t", Token: claim.Token}
		two := report{Turn: "two", Event: "start", Task: "t", Token: claim.Token}
		began := time.Now()
		fleettest.Must(p.manager.Report(f.Ctx, activity.Batch{Reports: []report{one, two}}))
		assert.Zero(t, time.Since(began), "on fake time")
	})
}

func TestATaskThatKeepsBeingBrakedBacksOff(t *testing.T) {
	withPrices(t, "", "b: {}", func(f *fleettest.Fleet) {
		f.Add("t")
		fleettest.Must(f.Op.Stop(f.Ctx, "b"))
		p := start(f, "a")
		p.manager.SetAgents([]string{"a", "b"})
		for _, delay := range []time.Duration{0, time.Second, 2 * time.Second} {
			claim, id := p.Claim("a", heartbeat.WithInstance(p.instance)), random.ID()
			p.tell(report{Agent: "a", Turn: id, Event: "start", Task: "t", Token: claim.Token})
			require.NotEmpty(t, p.tell(report{Agent: "b", Turn: id + "-sub", Event: "start", Parent: id}))
			p.tell(report{Agent: "b", Turn: id + "-sub", Event: "end"})
			p.tell(report{Agent: "a", Turn: id, Event: "end"})
			f.OK(claim.Fail(f.Ctx, errors.New("its sub-agent was stopped")))
			task := f.Task("t")
			assert.Equal(t, []any{0, delay}, []any{task.Attempts, time.Until(task.ReadyAt)})
			after(delay)
		}
	})
}

func TestTotalsFromAClockThatWasAheadLiftNoBudget(t *testing.T) {
	for name, budgets := range map[string][2]string{"agent": {"", "a: {budget: {day: $3}}"}, "fleet": {"budget: {day: $3}", ""}} {
		t.Run(name, func(t *testing.T) {
			withPrices(t, budgets[0], budgets[1], func(f *fleettest.Fleet) {
				p := start(f, "a")
				var agent records.Agent
				var shares records.FleetShares
				f.OK(storeio.From(f.DB).Update(f.Ctx, func(tx *records.Tx) error {
					agent.Spent = spend.Spent{Cost: spend.Dollar}.At(tx.Now.AddDate(1, 0, 0))
					tx.Save(&agent)
					for i := range shares {
						shares[i].Spent = agent.Spent
						tx.Save(&shares[i])
					}
					return nil
				}, records.One(&agent, "a"), shares.Part()))
				assert.Equal(t, 3, p.made(9))
				after(2 * time.Second)
				assert.Contains(t, f.NothingFor("a"), "budget of $3 a day is spent")
			})
		})
	}
}

func TestAnIdleHostReadsNothing(t *testing.T) {
	withPrices(t, "budget: {day: $10}", "", func(f *fleettest.Fleet) {
		start(f, "a").made(1)
		after(time.Minute)
		f.Store.Calls()
		after(time.Hour)
		assert.Zero(t, f.Store.Calls())
	})
}

func TestWhatEachCallCosts(t *testing.T) {
	withPrices(t, "spend_warn: $20", "", func(f *fleettest.Fleet) {
		p, million := start(f, "a"), fleet.Usage{Input: 1e6}
		for _, r := range []report{
			{Call: "1", Model: "claude-sonnet-4-5", Usage: fleet.Usage{Cached: 1e6, Output: 1e6}},
			{Call: "1", Model: "claude-sonnet-4-5", Usage: fleet.Usage{Cached: 1e6, Output: 1e6}},
			{Call: "2", Model: "local", Usage: million},
			{Call: "3", Model: "new", Usage: million},
			{Call: "total", Model: "new", Usage: fleet.Usage{Output: 5, CostUSD: 4}, Reprices: million},
		} {
			r.Turn, r.Event = "r", "result"
			p.tell(r)
		}
		s := spent(f)
		assert.Equal(t, fleet.Cost{CostUSD: 19.3, Tokens: 4_000_005, UnpricedTokens: 1e6}, s.Cost)
		assert.Equal(t, []fleet.ModelSpending{
			{Model: "claude-sonnet-4-5", Cost: fleet.Cost{CostUSD: 15.3, Tokens: 2e6}, Cached: 1e6, Output: 1e6},
			{Model: "local", Cost: fleet.Cost{Tokens: 1e6, UnpricedTokens: 1e6}, Input: 1e6},
			{Model: "new", Cost: fleet.Cost{CostUSD: 4, Tokens: 1_000_005}, Input: 1e6, Output: 5},
		}, s.Agents[0].Models)
		f.Pass()
		assert.Empty(t, f.Problems(), "unpriced tokens raise no warning")

		p.made(1)
		after(6 * time.Second)
		f.OK(f.Op.SetMode(f.Ctx, "a", fleet.Paused))
		f.Pass()
		assert.Equal(t, []string{"SPEND_HIGH/a"}, f.Problems(), "a pause hides no runaway")
		f.Apply(fleetFile("", "a: {budget: {day: $35}}"))
		after(2 * time.Second)
		assert.Zero(t, p.made(1), "but they count against a budget")
	})
}
