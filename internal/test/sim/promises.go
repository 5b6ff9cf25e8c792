package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// maxGraces is the bound of promises 4 and 5: graces add at most so many of their length to the time that monitors watched.
const maxGraces = 4

// gapsSince returns the blind gaps that ended after a time.
func (w *world) gapsSince(t time.Time) []absence {
	return slices.DeleteFunc(slices.Clone(w.gaps), func(gap absence) bool { return !gap.until.After(t) })
}

// since returns those of some times, which are in order, that come after t.
func since(times []time.Time, t time.Time) []time.Time {
	if i := slices.IndexFunc(times, t.Before); i >= 0 {
		return times[i:]
	}
	return nil
}

// innocent reports whether promise 4 covers a process that was last heard at a
// time: nothing but the store and the monitors has failed since, and within the bound.
func (w *world) innocent(p *process, heard time.Time) bool {
	witnessed := slices.ContainsFunc(w.everyone, func(m *process) bool {
		return m.kind == monitor && !m.unwell && m.wellFrom.Before(heard)
	})
	watched, gaps := w.now().Sub(heard), w.gapsSince(heard)
	for _, gap := range gaps {
		watched -= max(gap.until.Sub(latest(gap.from.Add(w.pace), heard)), 0)
	}
	graced := len(gaps) == 0 || watched <= w.policy.InfraThreshold+maxGraces*w.policy.Grace()
	withinBound := graced && (witnessed || len(since(w.outages, heard)) <= 1)
	return !p.unwell && heard.After(p.wellFrom) && withinBound
}

// sawRelease holds a monitor's release to promise 4.
func (w *world) sawRelease(id string, e *entry) {
	retired := w.agents[e.owner.agents[0]] == nil || w.agents[e.owner.agents[0]].mode == fleet.Retired
	blameless := w.jobs[id].blameless() || w.withinItsClocks(id, e)
	if blameless && !retired && w.innocent(e.owner, e.activeAt) && w.innocent(e.owner, e.owner.beatAt) {
		w.broke(4, "%s lost its claim on %s", e.owner.id, id)
	}
}

// sawOwnExit takes a worker's word that it has ended. One that gives up needs a handler that has not heeded its context.
func (w *world) sawOwnExit(p *process, exit driver.Props) {
	deaf := slices.ContainsFunc(w.runs, func(r *run) bool { return r.process == p && (r.hung || w.jobs[r.task].stubborn) })
	if exit["exit_planned"] != true && !deaf && !p.unwell && p.wellFrom.Equal(p.startedAt) {
		w.broke(4, "%s gave up, though nothing has ever been wrong with it", p.id)
	}
	p.unwell, p.stopping = true, true
}

// sawDeath holds a verdict of death to promise 4. facts say which heartbeat it rests on.
func (w *world) sawDeath(agent string, facts driver.Props) {
	_, functional := facts[driver.LastHeartbeat]
	for _, p := range w.everyone {
		blamed := slices.ContainsFunc(w.runs, func(r *run) bool { return r.process == p && !w.jobs[r.task].blameless() })
		heard := p.beatAt
		if functional {
			heard = w.agent(agent).activeAt
		}
		if slices.Contains(p.agents, agent) && w.innocent(p, heard) && (!functional || p.kind != sidecar && !blamed) {
			w.broke(4, "%s was declared dead while %s was well", agent, p.id)
		}
	}
}

// graceEnd returns when a clock that started at a time runs out, at the latest.
func (w *world) graceEnd(start time.Time, limit time.Duration) time.Time {
	end := start.Add(limit)
	gaps := w.gapsSince(start)
	for _, gap := range gaps {
		end = end.Add(gap.until.Sub(latest(gap.from, start)))
	}
	if len(w.gaps) == 0 {
		return end
	}
	graced := w.gaps[len(w.gaps)-1].until.Add(w.policy.Grace())
	return end.Add(min(max(graced.Sub(end), 0), maxGraces*w.policy.Grace()))
}

// sawPass holds a pass that succeeded to promise 5.
func (w *world) sawPass(at time.Time) {
	if at.Before(w.holdEnded) { // it read the fleet during the hold
		return
	}
	if !w.holdFrom.IsZero() {
		if at.After(w.graceEnd(w.holdFrom, w.policy.MassFailureHold).Add(2 * w.pace)) {
			w.broke(5, "the hold has outlasted its bound")
		}
		return
	}
	w.sawSilentClaims(at)
	for _, name := range slices.Sorted(maps.Keys(w.agents)) {
		a := w.agents[name]
		judged := !a.beatAt.IsZero() && (a.mode == fleet.Active || a.mode == fleet.Draining)
		mayBeAbsent := w.policy.Agent(name).InstancesWanted() == 0 || w.policy.Agent(name).SuccessEvery > 0
		if !judged || a.dead || mayBeAbsent ||
			!at.After(w.graceEnd(a.beatAt, w.policy.Agent(name).InfraThreshold)) {
			continue
		}
		// A pass may lose to another write, such as an operator's, and so may those that run beside it.
		// The next may not, unless there has been another.
		if a.missedAt.IsZero() {
			a.missedAt = w.now()
		} else if at.After(a.missedAt) {
			w.broke(5, "%s last beat %s ago, and has not been declared dead", name, at.Sub(a.beatAt))
		}
	}
}

// The methods below hold what callers were told to promises 2, 6 and 7.

func (w *world) toldQueued(id string) {
	if w.ledger[id] == nil {
		w.broke(7, "%s was acknowledged, and never stored", id)
	}
}

func (w *world) toldClaimed(c *heartbeat.Claim) {
	switch e := w.ledger[c.ID]; {
	case e == nil || e.token < c.Token:
		w.broke(7, "a handler got %s with token %d, which the store never gave", c.ID, c.Token)
	case c.Token == e.handled:
		w.broke(1, "a second handler got %s with token %d", c.ID, c.Token)
	case c.Token > e.saved.token && parseMark(c.Checkpoint).strides < e.saved.strides:
		w.broke(2, "%s resumed from %q, after %q was acknowledged", c.ID, c.Checkpoint, e.saved)
	default:
		e.handled = c.Token
	}
}

func (w *world) toldSaved(id string, m mark) {
	e := w.ledger[id]
	if e.saved = m; e.checkpoint != m {
		w.broke(7, "the checkpoint %q of %s was acknowledged, and the store has %q", m, id, e.checkpoint)
	}
}

func (w *world) toldCompleted(id string, m mark) {
	if e := w.ledger[id]; e.result != m.String() {
		w.broke(7, "the result %q of %s was acknowledged, and the store has %q", m, id, e.result)
	}
}

func (w *world) toldRole(role fleet.Role) {
	holders := w.holders[role.Primary]
	if holders == nil {
		holders = []string{role.Primary}
	}
	if role.Epoch >= int64(len(holders)) || holders[role.Epoch] != role.Holder {
		w.broke(6, "an agent was told that %s holds the role of %s in epoch %d; its holders are %v",
			role.Holder, role.Primary, role.Epoch, holders)
	}
}

func (w *world) toldHealth(report failover.Report, err error) {
	if (err != nil) != (report.Status == failover.StatusUnknown) {
		w.broke(7, "a check with the error %v says %s of %d agents", err, report.Status, len(report.Agents))
	}
	for _, a := range report.Agents {
		age := report.CheckedAt.Sub(w.agent(a.Name).beatAt)
		if (a.State == failover.Healthy || a.State == failover.Quiet) && age > w.policy.Agent(a.Name).InfraThreshold {
			w.broke(7, "a check calls %s %s, %s after its last stored beat", a.Name, a.State, age)
		}
		silenced := slices.ContainsFunc(w.everyone, func(p *process) bool {
			return slices.Contains(p.agents, a.Name) && !p.unwell && !p.side.lossy && p.beatAt.After(p.wellFrom) &&
				len(since(w.outages, p.beatAt)) == 1
		})
		convicted := w.agent(a.Name).dead || !strings.HasPrefix(a.Reason, "no infra heartbeat")
		if a.State == failover.Dead && w.reach == readOnly && silenced && !convicted {
			w.broke(8, "a check calls %s dead, though only the store keeps it from beating", a.Name)
		}
	}
	for _, p := range w.everyone {
		if p.writer != nil && p.writer.Status().LastBeat.After(p.beatByTimer) {
			w.broke(7, "the sidecar of %s reports a beat that was not stored", p.id)
		}
	}
}

// audit compares the store, at the end, with every write that landed in it: promise 2.
func (w *world) audit() {
	tasks := w.tasks()
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(tasks) != len(w.ledger) {
		w.broke(2, "%d tasks were stored, and %d are there", len(w.ledger), len(tasks))
	}
	for _, task := range tasks {
		e := w.ledger[task.ID]
		if e == nil {
			continue
		}
		if string(task.Status) != e.status || task.Results != e.result || parseMark(task.Checkpoint) != e.checkpoint {
			w.broke(2, "%s is %s with %q and %q, and should be %s with %q and %q", task.ID, task.Status,
				task.Checkpoint, task.Results, e.status, e.checkpoint, e.result)
		}
	}
}
