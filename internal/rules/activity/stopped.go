package activity

import "hash/maphash"

// maxStopped is how many of an agent's claims are remembered as stopped.
const maxStopped = 256

// noteStopped remembers the abort that has cut a proxy's turn short, or with none that the work of its claim goes on.
// A program behind a proxy knows nothing of aborts: it may catch the error, and take it for a result.
func (t *Tracker) noteStopped(turn *openTurn, abort Abort) {
	if turn.proxy && turn.claim.Task != "" {
		turn.history.stopped.add(t.claimKey(turn.claim.Task, turn.claim.Token), abort)
	}
}

func (t *Tracker) claimKey(task string, token int64) uint64 {
	return maphash.Comparable(t.seed, HeldClaim{Task: task, Token: token})
}

// Stopped returns the abort of a proxy's turn that served a claim, unless the claim has called a model since.
func (t *Tracker) Stopped(agent, task string, token int64) (abort Abort, stopped bool) {
	abort, _ = t.historyOf(agent).stopped.get(t.claimKey(task, token))
	return abort, abort.Reason != ""
}
