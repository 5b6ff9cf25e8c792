package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// live lists the processes that have not ended: the monitors, or the others.
func (c *chaos) live(monitors bool) []*process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.everyone), func(p *process) bool {
		return p.isGone() || (p.kind == monitor) != monitors
	})
}

// replace kills what is left of a process and starts another, unless one has taken its place already.
func (w *world) replace(p *process) {
	var prog program
	var latest bool
	w.locked(func() { prog, latest = p.program, w.processes[p.name] == p })
	if !p.isGone() {
		w.hit(p, kill)
	}
	if latest {
		w.start(prog)
	}
}

// afflict injects a fault, and ends it after a while.
func (c *chaos) afflict(p *process, fault string, d time.Duration) {
	if p.kind == embedded && fault == killSidecar {
		fault = kill
	}
	c.hit(p, fault)
	switch fault {
	case crash: // its supervisor restarts it
	case kill, killSidecar:
		c.after(d, func() { c.replace(p) })
	default:
		c.after(d, func() { c.heal(p) })
	}
}

// while draws how long a fault lasts: more often near the thresholds than far beyond them.
func (c *chaos) while() time.Duration {
	return c.between(time.Second, pick(c, 40*time.Second, 200*time.Second, 200*time.Second, 400*time.Second))
}

func (c *chaos) hitWorker() {
	if workers := c.live(false); len(workers) > 0 {
		fault := pick(c, crash, crash, kill, killSidecar, hang, stall, freeze, cut, loseReplies, delayWrites, loseWakeUps)
		c.afflict(pick(c, workers...), fault, c.while())
	}
}

// hitWaiter freezes or kills a process whose handler is in a wait, at times for longer than stuck_dead.
func (c *chaos) hitWaiter() {
	waiters := slices.DeleteFunc(c.live(false), func(p *process) (busy bool) {
		c.locked(func() { busy = !c.isWaiting(p) })
		return busy
	})
	if len(waiters) > 0 {
		c.afflict(pick(c, waiters...), pick(c, hang, hang, freeze, kill), 2*c.while())
	}
}

func (c *chaos) hitMonitor() {
	if monitors := c.live(true); len(monitors) > 0 {
		c.afflict(pick(c, monitors...), pick(c, kill, stall, freeze, cut, loseReplies, delayWrites, loseWakeUps), c.while())
	}
}

// outage takes the store away for longer than a pass takes to come round, so that a monitor can see it.
func (c *chaos) outage() { c.takeStoreAway(0, c.passTime()+c.while()) }

func (c *chaos) passTime() time.Duration { return c.pace + 10*c.latency }

// flap makes outages that are each too short to be a blind gap.
func (c *chaos) flap() {
	var from time.Duration
	for range 2 + c.IntN(4) {
		down := c.passTime() + c.between(0, 10*time.Second)
		c.takeStoreAway(from, down)
		from += down + c.between(time.Second, 20*time.Second)
	}
}

func (c *chaos) takeStoreAway(from, d time.Duration) {
	if start := time.Now().Add(from); start.After(c.outageEnds) {
		c.outageEnds = start.Add(d)
		how := pick(c, refusing, refusing, silent, readOnly)
		c.after(from+1, func() { c.setReach(how) })
		c.after(from+d, func() { c.setReach(answering) })
	}
}

// partition cuts most workers off at once.
func (c *chaos) partition() {
	d := c.while()
	for _, p := range c.live(false) {
		if !c.oneIn(8) {
			c.afflict(p, cut, d+c.between(0, time.Second))
		}
	}
}

// deploy starts a new process, and then stops the old one, with an exit report or without.
func (c *chaos) deploy() {
	if workers := c.live(false); len(workers) > 0 {
		old, how := pick(c, workers...), pick(c, stop, stop, kill)
		c.locked(func() { c.inject("rolling deploy", old.name) })
		c.start(old.program)
		c.after(c.between(0, 40*time.Second), func() { c.hit(old, how) })
	}
}

// sleepHost suspends the machine that everything runs on. That is no fault of
// any worker, so promise 4 covers it.
func (c *chaos) sleepHost() {
	if time.Now().After(c.outageEnds) {
		c.suspend(c.between(time.Minute, 12*time.Minute))
	}
}

// closeLid is a night of sleep with brief wakes, most of them too short for a beat.
func (c *chaos) closeLid() {
	for range c.IntN(40) {
		c.sleepHost()
		time.Sleep(c.between(time.Second, 4*time.Second))
	}
}

// suspend moves the date on, and no timer.
func (w *world) suspend(d time.Duration) {
	w.locked(func() {
		w.inject("sleeping host", d.Round(time.Second).String())
		from := w.now()
		w.slept.Add(int64(d))
		w.outages, w.absences = append(w.outages, from), append(w.absences, absence{from, w.now()})
	})
}

// operate does something that an operator might. It can be refused, or its reply lost.
func (c *chaos) operate() {
	o, agent, ctx := failover.NewOperator(c.client.db()), pick(c, chaosAgents...), c.ctx
	mode := pick(c, fleet.Active, fleet.Active, fleet.Draining, fleet.Paused, fleet.Retired)
	action, to := pick(c, failover.Release, failover.Release, failover.Retry, failover.Cancel), pick(c, "", "", "ops", "coder")
	cooldown := failover.CooldownRequest{Agent: agent, Reason: fleet.ReasonRateLimit, RetryAfter: c.while()}
	kind, act := "operator action", pick(c,
		func() { _ = o.SetMode(ctx, agent, mode) },
		func() { _, _ = o.ChangeTasks(ctx, action, failover.TaskFilter{All: true, Limit: 2}) },
		func() { _, _ = o.SwitchRole(ctx, "main", to) },
		func() { _, _ = o.EndHold(ctx) },
		func() { _, _ = o.ClearCooldowns(ctx, agent, failover.All) },
	)
	if c.oneIn(4) {
		kind, act = "cooldown", func() { _, _ = o.AddCooldown(ctx, cooldown) }
	}
	lossy := c.oneIn(4)
	c.locked(func() {
		c.client.lossy = lossy
		c.inject(kind, agent)
	})
	act()
}

// pinAtFailback has an operator pin the role of main just as a monitor is about to move it back.
func (c *chaos) pinAtFailback() {
	c.locked(func() {
		c.beforeFailback = func() {
			if role, _, err := heartbeat.NewAgent(c.db, "ops").HoldsRole(c.ctx, "main"); err == nil {
				c.locked(func() { c.inject("pin", role.Holder) })
				_, _ = failover.NewOperator(c.db).SwitchRole(c.ctx, "main", role.Holder) // the referee sees if it is refused
			}
		}
	})
}

// startRun records a direct run that nobody ever completes.
func (c *chaos) startRun() {
	agent := pick(c, chaosAgents...)
	c.locked(func() { c.inject("abandoned run", agent) })
	_, err := heartbeat.NewAgent(c.db, agent, heartbeat.WithInstance("")).StartRun(c.ctx, "project", c.IntN(1000))
	if !errors.Is(err, fleet.ErrUnavailable) {
		c.must(err)
	}
}

// chat starts a turn in the gateway, if there is one.
func (c *chaos) chat(id string) {
	t := &turn{
		id: id, agent: pick(c, chatAgents...), lasts: c.between(time.Second, 4*time.Minute), stubborn: c.oneIn(6),
		does: pick(c, steps, steps, quietTool, polls, waits, loops, hangsInTool, hangsInModel, retries),
	}
	t.pickStyle(int(t.lasts / time.Millisecond))
	if t.doomed() {
		t.lasts = 10 * time.Minute
	}
	var p *process
	c.locked(func() { p = c.processes["gateway"] })
	if p != nil && !p.isGone() {
		c.beginTurn(p, t)
	}
}
