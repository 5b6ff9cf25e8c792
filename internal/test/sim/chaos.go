package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/driver/memdriver"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// The heartbeats, the breaker and the grace are the defaults. The long waits are shortened, to keep a run cheap.
const chaosFleet = `
policy:
  {stuck_warn: 3m, stuck_dead: 5m, step_warn: 6m, step_release: 8m, mass_failure_hold: 3m, queue_stalled: 4m,
   model_expect: 1m, tool_expect: 3m, reassign_on_failover: %t}
agents:
  main: {standby: [ops, coder]}
  ops: {}
  coder: {standby: [ops], expect: 4m}
`

const (
	stormLength = 5 * time.Minute
	// calmLimit bounds promise 3: the time until the next task is completed, or all have ended.
	// It allows for a hang, a hold and a grace on each attempt.
	calmLimit = 45 * time.Minute
)

var (
	chaosAgents = []string{"main", "ops", "coder"}
	chatAgents  = []string{"home", "work"} // behind the gateway
)

// chaos is a world with a script that is drawn as it goes. Only the script's goroutine draws.
type chaos struct {
	*world
	*rand.Rand
	programs []program
	client   *link // an operator's
	// Faults overlap freely, except that the store has one outage at a time.
	outageEnds time.Time
}

// Chaos plays a storm of random faults and then a calm, and checks the promises
// throughout. One seed always gives the same trace.
func Chaos(t *testing.T, seed uint64) Result {
	t.Helper()
	c := &chaos{Rand: rand.New(rand.NewPCG(seed, 0))}
	return simulate(t, setting{
		seed: seed, store: memdriver.New(), fleetFile: fmt.Sprintf(chaosFleet, c.oneIn(4)),
		pace: c.between(15*time.Second, 28*time.Second), latency: pick(c, time.Millisecond, 100*time.Millisecond, time.Second),
	}, func(w *world) {
		c.world = w
		c.populate()
		c.running.Go(c.keepExamining)
		c.storm()
		c.calm()
	})
}

func (c *chaos) keepExamining() {
	for timing.Sleep(c.ctx, 20*time.Second+time.Nanosecond) {
		c.examine()
	}
}

func (c *chaos) oneIn(n int) bool { return c.IntN(n) == 0 }

func (c *chaos) between(low, high time.Duration) time.Duration {
	return low + time.Duration(c.Int64N(int64(high-low)))
}

func pick[T any](c *chaos, among ...T) T { return among[c.IntN(len(among))] }

func (c *chaos) populate() {
	c.locked(func() { c.client = c.newLink("operator", nil) })
	c.programs = []program{{name: "monitor", kind: monitor}}
	if c.oneIn(3) {
		c.programs = append(c.programs, program{name: "monitor2", kind: monitor})
	}
	agents := slices.Clone(chaosAgents)
	if c.oneIn(3) {
		agents = append(agents, pick(c, agents...))
	}
	for i, agent := range agents {
		c.programs = append(c.programs, program{
			name: fmt.Sprint(agent, i), kind: pick(c, worker, worker, worker, embedded), agents: []string{agent},
			concurrency: pick(c, 1, 1, 3), respawn: c.between(time.Second, 40*time.Second),
			restartHung: c.oneIn(4), sameHost: c.oneIn(2), failsAll: agent != "ops" && c.oneIn(8),
		})
	}
	if c.oneIn(3) {
		c.programs = append(c.programs, program{
			name: "gateway", kind: gateway, agents: chatAgents, respawn: 20 * time.Second, restartHung: c.oneIn(2),
			sameHost: true,
		})
	}
	for _, prog := range c.programs {
		c.start(prog)
		time.Sleep(c.between(0, 10*time.Second))
	}
}

func (c *chaos) storm() {
	// Each run leaves some kinds of fault out, so that the others get to pile up.
	faults := slices.DeleteFunc([]func(){
		c.hitWorker, c.hitWorker, c.hitWorker, c.hitWaiter, c.hitMonitor, c.outage, c.flap, c.partition, c.deploy,
		c.sleepHost, c.closeLid, c.operate, c.operate,
		c.pinAtFailback, c.startRun,
	}, func(func()) bool { return c.oneIn(2) })
	for left, n := stormLength, 0; left > 0; n++ {
		step := c.between(time.Second, 30*time.Second)
		time.Sleep(step)
		if left -= step; c.oneIn(3) {
			j := c.drawJob(fmt.Sprint("t", n))
			c.after(c.between(0, time.Second), func() { _ = c.enqueue(c.client.db(), j) }) // the referee knows whether it landed
		}
		if c.oneIn(4) {
			c.chat(fmt.Sprint("r", n))
		}
		if len(faults) > 0 && c.oneIn(2) {
			pick(c, faults...)()
		}
		if c.oneIn(3) {
			c.after(c.between(0, time.Second), c.look)
		}
	}
}

func (c *chaos) drawJob(id string) job {
	j := job{
		Request: delegation.Request{ID: id, Description: "work", To: pick(c, "", "", "main", "main", "coder", "ops")},
		takes:   c.between(time.Second, 150*time.Second), stubborn: c.oneIn(2),
	}
	j.delegated = j.To != "" && c.oneIn(2)
	switch c.IntN(28) {
	case 0:
		j.hangs = true
	case 1:
		j.crashes = true
	case 2:
		j.fails = &heartbeat.Failure{Permanent: c.oneIn(2)}
	case 3:
		j.fails, j.failOnce = &heartbeat.Failure{Reason: pick(c, fleet.ReasonRateLimit, fleet.ReasonAgentSilence)}, true
	case 4:
		j.Timeout = time.Minute
	case 5:
		j.silent = true
	case 6: // within what it declares, or beyond it
		j.silent, j.takes, j.expect = true, c.between(time.Minute, 9*time.Minute), pick(c, 30*time.Second, 10*time.Minute)
	case 7:
		j.movesOn, j.expect = true, 8*time.Hour
	case 8: // only the standing expect allows for this
		j.To, j.delegated, j.stride, j.takes = "coder", false, 3*time.Minute, 10*time.Minute
	case 9:
		j.loops, j.takes, j.Timeout = true, 9*time.Minute, time.Hour
	case 10, 11, 12: // often for longer than any clock allows
		j.waits = c.between(time.Second, 10*time.Minute)
	}
	return j
}

// look asks what a user would, and holds the answers to the promises.
func (c *chaos) look() {
	db := c.client.db()
	report, err := failover.Check(c.ctx, db, failover.CheckOptions{})
	c.locked(func() { c.toldHealth(report, err) })
	if role, _, err := heartbeat.NewAgent(db, "ops").HoldsRole(c.ctx, "main"); err == nil {
		c.locked(func() { c.toldRole(role) })
	}
}

// calm mends everything, except that one agent may stay dead, and waits for the work to end: promise 3.
func (c *chaos) calm() {
	time.Sleep(time.Until(c.outageEnds) + time.Second)
	c.locked(func() { c.note("the faults stop"); c.client.lossy = false })
	lost := pick(c, "", "", "", "main", "coder")
	for _, agent := range chaosAgents {
		c.must(failover.NewOperator(c.db).SetMode(c.ctx, agent, fleet.Active))
	}
	for completed, giveUp := 0, time.Now().Add(calmLimit); ; {
		c.supervise(lost)
		time.Sleep(time.Minute)
		waiting := c.unexplained()
		if waiting == "" {
			return
		}
		done := slices.DeleteFunc(c.tasks(), func(task fleet.Task) bool { return task.Status != fleet.Completed })
		if len(done) > completed { // one agent may have a queue of long tasks to work through
			completed, giveUp = len(done), time.Now().Add(calmLimit)
		}
		if time.Now().After(giveUp) {
			c.locked(func() { c.broke(3, "%s, %s after the faults stopped or a task was completed", waiting, calmLimit) })
			return
		}
	}
}

// supervise keeps one sound process of each program running, and none of the lost agent's.
func (c *chaos) supervise(lost string) {
	for _, prog := range c.programs {
		var p *process
		var unwell, broken bool
		c.locked(func() {
			p = c.processes[prog.name]
			unwell, broken = p.unwell || p.main.lossy, p.main.ended || p.side.ended || p.stopping
		})
		switch {
		case slices.Contains(prog.agents, lost):
			if !p.isGone() {
				c.hit(p, kill)
			}
		case broken:
			c.replace(p)
		case unwell:
			c.heal(p)
		}
		time.Sleep(c.between(0, time.Millisecond))
	}
}

// unexplained names something that has not ended, and that no open problem accounts for.
func (c *chaos) unexplained() string {
	report, err := failover.Check(c.ctx, c.db, failover.CheckOptions{})
	if err != nil {
		return "the check fails with: " + err.Error()
	}
	open := func(code fleet.Code, subject string) bool {
		return slices.ContainsFunc(report.Problems, func(p fleet.Problem) bool { return p.Code == code && p.Subject == subject })
	}
	for _, a := range report.Agents {
		if a.State == failover.Unknown || a.State == failover.Dead && !open(fleet.CodeAgentDead, a.Name) {
			return fmt.Sprintf("%s is %s, with no problem open", a.Name, a.State)
		}
	}
	if open := c.openTurn(); open != "" {
		return "the turn " + open + " is still open"
	}
	for _, task := range c.tasks() {
		queue, meant := cmp.Or(task.AssignedTo, limits.Pool), ""
		c.locked(func() { meant = c.jobs[task.ID].To })
		// A stalled queue is no excuse while an agent that could serve it is available.
		served := slices.ContainsFunc(report.Agents, func(a failover.AgentReport) bool {
			return a.Unavailable == "" && (queue == a.Name || meant == a.Name || queue == limits.Pool)
		})
		if task.Status == fleet.InProgress || task.Status == fleet.Pending && (served || !open(fleet.CodeQueueStalled, queue)) {
			return fmt.Sprintf("%s is still %s", task.ID, task.Status)
		}
	}
	return ""
}
