package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// sawWait holds the renewal of a wait to promise 8: only a waiter that runs can make one.
func (w *world) sawWait(id string, e *entry, goesOn bool) {
	e.waiting = goesOn
	if goesOn && e.owner != nil && e.owner.main.thawed != nil && w.now().Sub(e.owner.main.frozenAt) > latestWrite &&
		w.storeWellSince(e.owner.main.frozenAt, time.Until(forever())) {
		w.broke(8, "the wait of %s was renewed, though %s is frozen", id, e.owner.id)
	}
}

func (w *world) isWaiting(p *process) bool {
	for _, e := range w.ledger {
		if e.owner == p && e.waiting {
			return true
		}
	}
	return false
}

// sawSilentClaims holds a pass to promise 5: work that is silent for stuck_dead is released, whether it waits or not.
func (w *world) sawSilentClaims(at time.Time) {
	for _, id := range slices.Sorted(maps.Keys(w.ledger)) {
		e := w.ledger[id]
		if e.status != driver.InProgress || e.owner == nil {
			continue
		}
		allowed := max(w.silentFrom(e, e.allowed.atMost).Sub(e.activeAt), 0)
		switch {
		case !at.After(w.graceEnd(e.activeAt, allowed+w.policy.StuckDead)):
		case e.missedAt.IsZero():
			e.missedAt = w.now()
		case at.After(e.missedAt):
			w.broke(5, "%s has been silent for %s, and has not been released", id, at.Sub(e.activeAt))
		}
	}
}

// sawLastAttempt holds the claim of a task's last attempt to promise 6: one who has failed it leaves it to a well standby.
func (w *world) sawLastAttempt(by *process, id string, e *entry) {
	const reserved = 5 * time.Minute
	if !slices.Contains(e.failedBy, by) || w.now().Sub(e.failedAt) >= reserved-driver.CallTimeout-latestWrite {
		return
	}
	for _, p := range w.everyone {
		if p.kind == monitor || !slices.Contains(w.policy.Agents[e.queue].Standby, p.agents[0]) {
			continue
		}
		spotless := !p.unwell && p.wellFrom.Equal(p.startedAt) && !w.mentioned[p.agents[0]] && !slices.Contains(e.failedBy, p) &&
			!slices.ContainsFunc(w.runs, func(r *run) bool { return r.process == p && !w.jobs[r.task].blameless() })
		known := !w.agent(p.agents[0]).activeAt.IsZero() && w.now().Sub(p.beatAt) < time.Minute &&
			w.storeWellSince(p.startedAt, time.Until(forever())) && w.now().Sub(p.startedAt) > time.Minute
		if spotless && known {
			w.broke(6, "%s took the last attempt of %s, which it had failed, beside the well standby %s", by.id, id, p.id)
		}
	}
}
