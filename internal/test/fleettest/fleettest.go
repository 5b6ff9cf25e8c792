// Package fleettest gives the library's tests a fleet, with a
// clock that they control and short ways to set a scene and look at it.
package fleettest

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"strconv"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/driver/memdriver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Fleet is one test's fleet. Any of its methods fails the test on an error.
type Fleet struct {
	*testing.T
	Ctx context.Context
	// DB and Op go through Store. The methods that only look do not.
	DB    *fleet.DB
	Op    *failover.Operator
	Store *Spy
	// Place is where a stopped fleet is kept, unless that is in memory.
	Place storetest.Store

	direct *fleet.DB
}

// New returns a fleet on the store's own clock.
func New(t *testing.T, db *fleet.DB) *Fleet {
	spy := &Spy{Store: storeio.Backend(db)}
	spied := storeio.Wrap(spy)
	return &Fleet{T: t, Ctx: t.Context(), DB: spied, Op: failover.NewOperator(spied), Store: spy, direct: db}
}

// On returns a fleet on a store, whose clock moves only by [Spy.Advance].
func On(t *testing.T, s storetest.Store) *Fleet {
	f := stopped(t, s.Open(t))
	f.Place = s
	return f
}

func stopped(t *testing.T, db *fleet.DB) *Fleet {
	f := New(t, db)
	f.Store.now = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)
	return f
}

// Stopped returns a fleet in memory, whose clock moves only by [Spy.Advance].
func Stopped(t *testing.T) *Fleet { return stopped(t, storeio.Wrap(memdriver.New())) }

// Each runs a test of rules on a [Stopped] fleet. The drivers' suite shows that the real stores
// would do the same, so it runs on them too only if LUBDUB_TEST_EVERY_STORE is set.
func Each(t *testing.T, test func(f *Fleet)) {
	t.Helper()
	t.Run("memory", func(t *testing.T) { test(Stopped(t)) })
	if storetest.Everywhere() {
		OnRealStores(t, test)
	}
}

// OnRealStores runs test on SQLite and on Neo4j, with a clock that moves only by [Spy.Advance].
// It is for what memory cannot show: locks, links and other programs' values.
func OnRealStores(t *testing.T, test func(f *Fleet)) {
	t.Helper()
	storetest.Each(t, func(t *testing.T, s storetest.Store) { test(On(t, s)) })
}

// Bubble runs test in memory, on fake time and with [Seed]. It fails if a goroutine is left.
func Bubble(t *testing.T, test func(f *Fleet)) {
	t.Helper()
	Seed(t)
	faketime.Test(t, func(t *testing.T) { test(New(t, storeio.Wrap(memdriver.New()))) })
}

// BubbleOnSQLite is [Bubble] for a test that needs what only that store has, such as its counter of changes.
func BubbleOnSQLite(t *testing.T, test func(f *Fleet)) {
	t.Helper()
	Seed(t)
	faketime.Test(t, func(t *testing.T) { test(New(t, storetest.SQLite(t).Open(t))) })
}

// Seed makes ids and jitter the same in each run, or those of LUBDUB_TEST_SEED. The test cannot be parallel.
func Seed(t *testing.T) {
	t.Helper()
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("LUBDUB_TEST_SEED"), "1"), 10, 64)
	require.NoError(t, err, "LUBDUB_TEST_SEED")
	cryptotest.SetGlobalRandom(t, seed)
	t.Setenv("LUBDUB_LOCK_DIR", t.TempDir()) // locks are named by ids, which other tests now repeat
}

// Must returns value. It panics on an error, which a test's scene does not expect.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// OK fails the test on an error.
func (f *Fleet) OK(err error) {
	f.Helper()
	require.NoError(f, err)
}

// Apply stores a fleet file.
func (f *Fleet) Apply(file string) {
	f.Helper()
	_, err := f.Op.Apply(f.Ctx, []byte(file))
	f.OK(err)
}

// Add queues a task for each id, in order, in the pool.
func (f *Fleet) Add(ids ...string) {
	f.Helper()
	for _, id := range ids {
		f.Enqueue(delegation.Request{ID: id})
	}
}

// Enqueue queues a task that is younger than those before it.
func (f *Fleet) Enqueue(request delegation.Request) {
	f.Helper()
	if request.Description == "" {
		request.Description = "do " + request.ID
	}
	_, err := delegation.Enqueue(f.Store.onClock(f.Ctx), f.direct, request)
	f.OK(err)
	if !f.Store.Now().IsZero() {
		f.Store.Advance(time.Microsecond)
	}
}

func quietly(options []heartbeat.Option) []heartbeat.Option {
	return append([]heartbeat.Option{heartbeat.WithLogger(slog.New(slog.DiscardHandler))}, options...)
}

// Agent returns a new Agent, as another process would have.
func (f *Fleet) Agent(name string, options ...heartbeat.Option) *heartbeat.Agent {
	return heartbeat.NewAgent(f.DB, name, quietly(options)...)
}

// Writer returns a Writer that has not beaten yet.
func (f *Fleet) Writer(agents []string, options ...heartbeat.Option) *heartbeat.Writer {
	f.Helper()
	writer, err := heartbeat.NewWriter(f.DB, agents, quietly(options)...)
	f.OK(err)
	return writer
}

// Up starts an instance for an agent, with one beat.
func (f *Fleet) Up(agent string, options ...heartbeat.Option) *heartbeat.Writer {
	f.Helper()
	writer := f.Writer([]string{agent}, options...)
	f.OK(writer.Beat(f.Ctx))
	return writer
}

// Claim has a new Agent claim a task.
func (f *Fleet) Claim(agent string, options ...heartbeat.Option) *heartbeat.Claim {
	f.Helper()
	claim, err := f.Agent(agent, options...).Claim(f.Ctx)
	f.OK(err)
	return claim
}

// NothingFor requires that a new Agent gets no task, and returns why not.
func (f *Fleet) NothingFor(agent string, options ...heartbeat.Option) string {
	f.Helper()
	_, err := f.Agent(agent, options...).Claim(f.Ctx)
	require.ErrorIs(f, err, fleet.ErrNoTask)
	return errs.Text(err)
}

func (f *Fleet) read(part records.Part) {
	f.Helper()
	_, err := storeio.From(f.direct).Read(f.Ctx, part)
	f.OK(err)
}

// Task returns a task as stored.
func (f *Fleet) Task(id string) *records.Task {
	var task records.Task
	f.read(records.One(&task, id))
	return &task
}

// Member returns an agent as stored.
func (f *Fleet) Member(name string) *records.Agent {
	var agent records.Agent
	f.read(records.One(&agent, name))
	return &agent
}

// Instances returns every instance as stored.
func (f *Fleet) Instances() (instances []records.Instance) {
	f.read(records.Where(&instances))
	return instances
}

// Problems returns the keys of the open problems.
func (f *Fleet) Problems() (keys []string) {
	var problems []records.Problem
	f.read(records.Where(&problems))
	for _, problem := range problems {
		keys = append(keys, problem.Key)
	}
	return keys
}

// Events returns the events with a code.
func (f *Fleet) Events(code fleet.Code) (events []fleet.Event) {
	for _, event := range Must(failover.NewOperator(f.direct).Events(f.Ctx, failover.EventFilter{})) {
		if event.Code == code {
			events = append(events, event)
		}
	}
	return events
}

// Write changes records as another program would.
func (f *Fleet) Write(changes ...driver.Change) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Ctx, driver.CallTimeout)
	defer cancel()
	for i := range changes {
		changes[i].Expect = cmp.Or(changes[i].Expect, driver.Either)
	}
	_, err := f.Store.Store.Commit(ctx, driver.Commit{Changes: changes})
	f.OK(err)
}
