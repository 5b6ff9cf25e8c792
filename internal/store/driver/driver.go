// Package driver is the boundary between lubdub's rules and its stores.
//
// A store reads and conditionally writes records; it decides nothing. It is the
// authority on time. An error that matches ErrUnavailable leaves the outcome of
// a write unknown; every other error means that nothing was written.
package driver

import (
	"context"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
)

// Format is the number of the stored format that this release reads and writes.
const Format = 1

// CallTimeout bounds every call to a store, and how long a decision stays good.
const CallTimeout = 10 * time.Second

// Store is what both Neo4j and SQLite offer. Every context has a deadline.
// The three writing methods set up an empty store; Load never writes.
type Store interface {
	Beat(ctx context.Context, beat Beat) (Beaten, error)
	Take(ctx context.Context, take Take) (Taken, error)
	Load(ctx context.Context, selects ...Select) (Snapshot, error)
	// Commit applies every change or none, and returns the store's time.
	Commit(ctx context.Context, commit Commit) (time.Time, error)
	Close() error
	// String names the store for people, without its secrets.
	String() string
}

// SlowStarter is a Store whose set-up can take longer than one call.
type SlowStarter interface {
	// Start does what the first write would do first, and is quick once that is done.
	// Properties names all that records can have.
	Start(ctx context.Context, properties []string) error
}

// The ways in which a call fails.
var (
	ErrConflict      = errors.New("the facts changed before the write")
	ErrUnavailable   = errors.New("the store is unavailable")
	ErrMisconfigured = errors.New("the store cannot be used as configured")
	// ErrWarmingUp comes with ErrUnavailable from a store that answers, and has got further. Repeat the call.
	ErrWarmingUp = errors.New("the store is warming up")
)

// StoreFailed tells trouble with the whole store from the refusal of one write.
func StoreFailed(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrMisconfigured)
}

// CheckFormat refuses data that a later release wrote.
func CheckFormat(store Store, found int64) error {
	if found > Format {
		return errs.New(ErrMisconfigured, "%s has format %d, and this release reads up to format %d", store, found, Format).
			WithHint("Upgrade lubdub; nothing was changed.")
	}
	return nil
}

// Beat stamps InfraHeartbeat on agents and LastSeen on their instance, which it
// also reopens. It stamps nothing if the instance is missing or has exited.
type Beat struct {
	Instance string
	Agents   []string // sorted
}

// Beaten is what a Beat found.
type Beaten struct {
	Stamped       int // how many of the names were stamped
	PolicyVersion string
}

// Take claims the first ready task of some queues: lowest Rank, then lowest
// Order. It raises the task's Token, sets ClaimID, links it to the agent, and
// stamps the agent's LastHeartbeat and the queue's TakenAt. A task that already
// has ClaimID is returned again, unchanged.
type Take struct {
	Agent   string
	Queues  []string
	ClaimID string
	Set     Props
	Stamp   []string // properties of the task to set to the store's time

	// Revision is that of DispatchKey when the caller decided that it may claim.
	Revision string
	Deadline time.Time
}

// Taken is the result of a Take.
type Taken struct {
	Outcome Outcome
	Task    Record
}

// Outcome tells a lost race from an empty queue.
type Outcome string

// The outcomes of a Take.
const (
	Took  Outcome = "took"
	Empty Outcome = "empty" // the agent was stamped all the same
	// LookAgain means that the revision or the deadline no longer holds, the
	// agent is missing, another claimer won, or the first task is marked Solo.
	LookAgain Outcome = "again"
)

type timeKey struct{}

// WithTime makes calls under ctx use t as the store's time. It is how a
// database server is run on a simulated clock.
func WithTime(ctx context.Context, t time.Time) context.Context {
	return context.WithValue(ctx, timeKey{}, t.UTC())
}

// TimeFrom returns the time given to WithTime, if any.
func TimeFrom(ctx context.Context) (time.Time, bool) {
	t, ok := ctx.Value(timeKey{}).(time.Time)
	return t, ok
}

type patienceKey struct{}

// WithPatience marks a call that is repeated after ErrWarmingUp, so that the store may let others go first, for d at most.
func WithPatience(ctx context.Context, d time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, d)
}

// PatienceFrom returns the time given to WithPatience, or 0.
func PatienceFrom(ctx context.Context) time.Duration {
	d, _ := ctx.Value(patienceKey{}).(time.Duration)
	return d
}
