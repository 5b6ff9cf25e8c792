package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

// allowance is what the referee knows of a claim's declared silence. A report
// that was not acknowledged may have landed or not, so there are two ends.
type allowance struct{ atLeast, atMost time.Time }

// forever is later than any simulation's end.
func forever() time.Time { return time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC) }

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// allow changes what is known of a claim's allowance, if the claim still stands.
func (w *world) allow(id string, token int64, change func(*allowance)) {
	w.locked(func() {
		if e := w.ledger[id]; e != nil && e.token == token {
			change(&e.allowed)
		}
	})
}

// silentFrom returns when a claim's silence starts to count, given one end of its allowance.
func (w *world) silentFrom(e *entry, declaredEnd time.Time) time.Time {
	return latest(e.activeAt.Add(w.policy.Agent(e.owner.agents[0]).Expect), declaredEnd)
}

// withinItsClocks reports a claim that no clock may end yet, by what its job has really done and declared.
func (w *world) withinItsClocks(id string, e *entry) bool {
	j, now := w.jobs[id], w.now()
	timely := j.Timeout == 0 || now.Sub(e.claimedAt) <= j.Timeout
	return timely && (!j.loops || j.Timeout > 0) && now.Sub(w.silentFrom(e, e.allowed.atLeast)) <= w.policy.StuckDead
}

// examine holds a check that meets no fault to promises 8 and 9.
func (w *world) examine() {
	report, err := failover.Check(w.ctx, w.db, failover.CheckOptions{Tier: failover.FunctionalTier})
	if err != nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, a := range report.Agents {
		w.examineClaims(a)
		w.examineTurns(a)
	}
}

func (w *world) examineClaims(a failover.AgentReport) {
	settings, now := w.policy.Agent(a.Name), w.now()
	// A process counts until its instance can no longer be taken for alive.
	processes := slices.DeleteFunc(slices.Clone(w.everyone), func(p *process) bool {
		return !slices.Contains(p.agents, a.Name) ||
			p.isGone() && now.After(w.graceEnd(p.beatAt, settings.InfraThreshold+time.Minute))
	})
	held, hung := 0, 0
	for _, id := range slices.Sorted(maps.Keys(w.ledger)) {
		e := w.ledger[id]
		if e.status != driver.InProgress || e.owner == nil || e.owner.agents[0] != a.Name {
			continue
		}
		held++
		beating := now.Sub(e.owner.beatAt) <= settings.InfraThreshold && !e.owner.isGone()
		switch {
		case !beating:
		case now.Sub(w.silentFrom(e, e.allowed.atMost)) > settings.FunctionalThreshold:
			hung++
		case e.waiting: // it vouches for nothing beside it
		case now.Sub(w.silentFrom(e, e.allowed.atLeast)) <= settings.FunctionalThreshold && a.State != failover.Healthy:
			w.broke(8, "a check calls %s %s (%s), and %s is within what it declared", a.Name, a.State, a.Reason, id)
		}
	}
	if len(processes) == 1 && held > 0 && hung == held && (a.State == failover.Healthy || a.State == failover.Quiet) {
		w.broke(8, "a check calls %s %s (%s), and all that it holds has hung", a.Name, a.State, a.Reason)
	}
}
