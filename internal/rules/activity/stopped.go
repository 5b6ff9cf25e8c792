package activity

import "hash/maphash"

// noteStopped remembers the abort that has cut a proxy's turn short, or with none that the work of its claim goes on.
// A program behind a proxy knows nothing of aborts: it may catch the error, and take it for a result.
func (t *Tracker) noteStopped(turn *openTurn, abort Abort) {
	if turn.proxy && turn.claim.Task != "" {
		t.stopped.add(t.claimKey(turn.claim.Task, turn.claim.Token), abort)
	}
}

func (t *Tracker) claimKey(task string, token int64) uint64 {
	return maphash.Comparable(t.seed, HeldClaim{Task: task, Token: token})
}

// Stopped returns the abort of a proxy's turn that served a claim, unless the claim has called a model since.
func (t *Tracker) Stopped(task string, token int64) (abort Abort, stopped bool) {
	abort, _ = t.stopped.get(t.claimKey(task, token))
	return abort, abort.Reason != ""
}
