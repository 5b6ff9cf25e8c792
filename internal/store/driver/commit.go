package driver

import (
	"cmp"
	"slices"
	"time"
)

// Commit is a list of changes, at most one to a record.
type Commit struct {
	Changes []Change
	// Deadline, in the store's time, keeps a frozen process from acting on an
	// old verdict. The zero time is none.
	Deadline time.Time
}

// Change guards one record and patches it.
//
// Where another program has left several agents under one name, a fact holds
// if it holds for any of them, and the patch goes to all. For every other kind
// the patch goes to the records for which all the facts hold.
type Change struct {
	Kind   Kind
	Key    string
	Expect Expect
	Facts  Props    // must still be so; nil means absent
	Set    Props    // nil removes
	Stamp  []string // set to the store's time
	Delete bool

	// Unlink removes a task's links to agents, or an agent's links to tasks that are not in progress.
	Unlink bool
	// LinkTo links a task to the agent that holds it.
	LinkTo string
}

// Expect says whether the record has to exist.
type Expect string

// The expectations.
const (
	Exists   Expect = "exists"
	New      Expect = "new"    // must not exist, and is created
	Either   Expect = "either" // created if missing
	IfExists Expect = "if"     // skipped if missing
	Missing  Expect = "none"   // must not exist, and is left so
)

// Creates reports whether a missing record is created.
func (e Expect) Creates() bool { return e == New || e == Either }

// Allows reports whether a record may be there, or not there.
func (e Expect) Allows(exists bool) bool {
	if exists {
		return e != New && e != Missing
	}
	return e != Exists
}

// InLockOrder returns the changes by kind, then by key. Events keep their order.
func (c Commit) InLockOrder() []Change {
	kinds := Kinds()
	sorted := slices.Clone(c.Changes)
	slices.SortStableFunc(sorted, func(a, b Change) int {
		if a.Kind != b.Kind {
			return slices.Index(kinds, a.Kind) - slices.Index(kinds, b.Kind)
		}
		if a.Kind == Event && a.Expect == New && b.Expect == New {
			return 0
		}
		return cmp.Compare(a.Key, b.Key)
	})
	return sorted
}

// Passed reports whether a deadline is set and behind now.
func Passed(deadline, now time.Time) bool { return !deadline.IsZero() && now.After(deadline) }
