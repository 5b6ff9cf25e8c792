package driver

import "time"

// Props are a record's properties: strings, int64s, float64s, bools, times and
// lists of strings. A store may hand a time back as RFC 3339 text, and a list
// as []any. Other programs' records can hold anything.
type Props map[string]any

// Record is one stored record. Another program's duplicates share a Key, and a
// record of its with no usable key has an empty one.
type Record struct {
	Key   string
	Props Props
}

// Select asks for records of one kind. Property names come from the code, never from users.
type Select struct {
	Kind       Kind
	View       View
	Keys       []string // nil is every record; empty is none
	Where      []Cond
	OrderBy    string // records that tie come in the same order each time
	Descending bool
	Limit      int      // 0 is no limit
	Omit       []string // large properties that the caller will not read
	// Only, if set, names all that the caller will read, besides the texts in Clip, of which
	// it reads the first ClipLength bytes. A store may return more. Such a record is never saved.
	Only, Clip []string
}

// ClipLength leaves room, past the KiB that a list shows, to tell that a text goes on.
const ClipLength = 1<<10 + 8

// View is a selection of tasks that conditions cannot express.
type View int

// The views. OrderBy applies only to Plain, and Where also to Unfiled.
const (
	Plain View = iota
	// Heads is the first ready task of each Rank, in each of the queues named by Keys.
	Heads
	// Unfiled is the pending tasks that are in no queue and wait out no delay,
	// or whose AssignedTo or Priority is no longer what they were queued under.
	// It leaves out a task with neither a Description nor an AssignedTo, which is not meant for agents.
	// Under a bound on CreatedAt it may also return tasks whose time is written in a way that it cannot compare.
	Unfiled
	// Depths is one record for each queue that has pending tasks, with their number as Depth.
	Depths
)

// Cond is a condition on one property.
type Cond struct {
	Field string
	Op    Op
	Value any
}

// Op is a comparison.
type Op int

// The comparisons.
const (
	Equal Op = iota
	Unequal
	OneOf    // Value is a []string
	HasOneOf // the property is a list, and Value a []string
	AtMost
	AtLeast
	Due // at or before the store's time
	Present
	Absent
	Undated // holds nothing that AtMost can compare with a time
)

// Is is the condition that a property equals a value.
func Is(field string, value any) Cond { return Cond{field, Equal, value} }

// Snapshot is the answer to a Load. The selects are read in order and after
// Now was taken, but not in one isolated transaction: commits need guards.
// Every record meets its select as it stands in the answer. One that changes
// during the read may be left out, and only with OrderBy does it use up the Limit.
type Snapshot struct {
	Now     time.Time
	Records [][]Record // one list for each select
	Missing bool       // the store's file does not exist yet
}
