package activity

import "hash/maphash"

// noteProxyAbort remembers why a proxy's turn was cut short. The zero Abort clears that, for a claim whose work goes on.
// A program behind a proxy knows nothing of aborts: it may catch the error, and take it for a result.
func (t *Tracker) noteProxyAbort(turn *openTurn, abort Abort) {
	if turn.proxy && turn.claim.Task != "" {
		t.proxyAborts.add(t.claimKey(turn.claim.Task, turn.claim.Token), abort)
	}
}

func (t *Tracker) claimKey(task string, token int64) uint64 {
	return maphash.Comparable(t.seed, HeldClaim{Task: task, Token: token})
}

// ProxyAbort returns the abort of a proxy's turn that served a claim, unless the claim has called a model since.
func (t *Tracker) ProxyAbort(task string, token int64) (abort Abort, found bool) {
	abort, _ = t.proxyAborts.get(t.claimKey(task, token))
	return abort, abort.Reason != ""
}
