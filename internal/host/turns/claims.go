package turns

import (
	"fmt"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// ProxyAbort is [activity.Tracker.ProxyAbort].
func (m *Manager) ProxyAbort(task string, token int64) (activity.Abort, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tracker.ProxyAbort(task, token)
}

// task returns a task as read, or a missing one.
func (r *reading) task(id string) *records.Task {
	if i := slices.IndexFunc(r.tasks, func(task records.Task) bool { return task.ID == id }); i >= 0 {
		return &r.tasks[i]
	}
	return &records.Task{Task: fleet.Task{ID: id}}
}

// tokenOf returns the token of the claim that a turn serves. If it has named none, that is the
// claim that was made last before the turn began: a later one is another turn's.
func (r *reading) tokenOf(turn activity.Serving, task *records.Task) int64 {
	if turn.Token != 0 {
		return turn.Token
	}
	// The margin is for the skew between the clocks, which a slow read adds to.
	began := turn.StartedAt.Add(r.ahead + timing.Tick/4)
	if task.Status == fleet.InProgress && !task.ClaimedAt.After(began) {
		return task.Token
	}
	for _, attempt := range slices.Backward(task.Attempted()) {
		if !attempt.Start.After(began) {
			return attempt.Token
		}
	}
	return task.Token
}

// holds reports whether a claim is this process's.
func (r *reading) holds(turn activity.Serving, task *records.Task, token int64) bool {
	return task.HeldWith(token) && (task.Instance == r.instance.ID || task.Instance == "" && task.ClaimedBy == turn.Agent)
}

// claimOf says how the claim that a turn serves stands.
func (r *reading) claimOf(turn activity.Serving, p *policy.Policy) activity.Claim {
	task := r.task(turn.Task)
	claim := activity.Claim{Task: turn.Task, Token: r.tokenOf(turn, task)}
	switch {
	case r.holds(turn, task, claim.Token):
		claim.Work = task.OwnersWork(p).Shifted(-r.ahead)
	case task.HeldWith(claim.Token):
		claim.Lost = fmt.Sprintf("task %s is held by %s, and not by this process", task.ID, task.ClaimedBy)
	case task.Status == fleet.Completed && task.Token == claim.Token, task.EndedByOwner(claim.Token):
		claim.Over = true
	case task.ClaimedBy == turn.Agent && (task.IsRun || task.Status == fleet.InProgress && !task.ClaimedHere()):
		claim.Over = true // a direct run and another program's claim take no reports
	default:
		claim.Lost = task.LostWith(claim.Token).Error()
	}
	return claim
}

// leave takes back what ended turns allowed their claims, and releases the claims of those that are gone.
func (f *flusher) leave(tx *records.Tx, r *reading, served map[string]activity.Work) {
	for _, left := range f.unsent.Left {
		task := r.task(left.Task)
		_, stillServed := served[task.ID]
		switch {
		case stillServed || !r.holds(left.Serving, task, r.tokenOf(left.Serving, task)):
		case left.Gone == "":
			tx.Serve(task, left.Work.Shifted(r.ahead))
		default:
			end := records.Ending{Outcome: records.Crashed, Why: fmt.Sprintf("its turn %s is gone: %s", left.Turn, left.Gone)}
			switch {
			case left.Looped:
				end.Outcome = records.Looped
			case left.Aborted:
				end.Outcome = records.Hung
			case f.stopping:
				end.Outcome = records.Returned
			}
			tx.ReleaseWithEvent(task, end, fleet.CodeTaskOrphan)
		}
	}
}
