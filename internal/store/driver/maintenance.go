package driver

import (
	"context"
	"errors"
)

// Maintained is a store that has a schema to look after.
type Maintained interface {
	// Inspect describes the store's condition, and writes nothing.
	Inspect(ctx context.Context) (Inspection, error)
	// SetUp creates whatever is missing of the schema, and waits until it is built. Properties are as for SlowStarter.
	SetUp(ctx context.Context, properties []string) error
}

// Inspection is what a store says of itself.
type Inspection struct {
	Product, Version string
	SetUp            bool  // a write has created the schema
	Schema           int64 // as stored
	// Indexes that the stored schema should have: by what they cover if missing, else by name.
	Missing, Building, Failed []string
	Damage                    []string // what an integrity check found
}

// Archive is a store that is one file, which it can copy while programs use it.
type Archive interface {
	// Backup writes a verified copy of one moment. Unless it may replace a file at path, it fails with fs.ErrExist.
	Backup(ctx context.Context, path string, replace bool) error
	// Restore makes a backup the store's content, all at once, after prepare has changed a copy of it.
	// It returns where it kept the earlier content, if there was any. Afterwards the handle can only be closed.
	Restore(ctx context.Context, path string, prepare func(Store) error) (kept string, err error)
}

// Graph is a store that other programs write too, in shapes of their own.
// Like Store, it decides nothing, and every context has a deadline.
type Graph interface {
	// Nodes reads the Agent or LegacyBeat nodes with the keys: with nil, all of them.
	Nodes(ctx context.Context, kind Kind, keys []string) ([]Node, error)
	// Unzoned reads up to limit nodes whose ID sorts after the given one, in that
	// order, each with only those of its timestamps that are not zoned DateTimes.
	Unzoned(ctx context.Context, kind Kind, after string, limit int) ([]Node, error)
	// Count counts what a Load would return.
	Count(ctx context.Context, sel Select) (int, error)
	// BadTaskIDs looks at the tasks that are pending or in progress. It counts those
	// with no usable id, and lists up to limit of their ids that another task has too.
	BadTaskIDs(ctx context.Context, limit int) (unusable int, shared []string, err error)

	// Replace gives each node's Props to it, except those that no longer match
	// its Prints, and returns how many properties it wrote.
	Replace(ctx context.Context, kind Kind, nodes []Node) (int, error)
	// Merge moves a batch of relationships and, once none is left, finishes the
	// merge. It fails with ErrConflict if a node is no longer as it was read.
	Merge(ctx context.Context, merge Merge) (moved int, done bool, err error)
}

// ErrConstraint means that one of the graph's own constraints forbids a merge.
var ErrConstraint = errors.New("a constraint forbids the write")

// Node is one node, told apart from others with its key.
type Node struct {
	Record
	ID     string
	Labels []string
	// Prints has each property's type and value as text. Not every value survives a
	// trip through the driver, so guards compare these.
	Prints map[string]string
}

// Merge gives the first of its nodes the relationships and labels of the rest, and deletes those.
type Merge struct {
	Name   string // the agent's
	Nodes  []Node
	Copies []Copy
	// Agreed names properties that may have changed, as long as every Agent node still has the same value.
	Agreed []string
}

// Copy writes a property of Nodes[From], as it was before the merge, to the first node.
type Copy struct {
	From     int
	Name, As string
}
