package failover_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/driver/memdriver"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// instant is the smallest step that these tests take across a limit.
const instant = time.Millisecond

var discardLog = slog.New(slog.DiscardHandler)

// rig is a fleet whose clock moves only when a test moves it. Each agent has an instance of its own name.
type rig struct {
	*testing.T
	place    storetest.Store // zero in memory
	store    driver.Store
	elapsed  atomic.Int64
	db       *fleet.DB
	operator *failover.Operator
}

func newRig(t *testing.T, store driver.Store) *rig {
	r := &rig{T: t, store: store}
	r.db = r.through(nil)
	r.operator = failover.NewOperator(r.db)
	return r
}

func rigInMemory(t *testing.T) *rig { return newRig(t, memdriver.New()) }

func rigOn(t *testing.T, s storetest.Store) *rig {
	r := newRig(t, records.Backend(s.Open(t)))
	r.place = s
	return r
}

func rigOnEach(t *testing.T, test func(r *rig)) {
	storetest.Each(t, func(t *testing.T, s storetest.Store) { test(rigOn(t, s)) })
}

func (r *rig) now() time.Time {
	return time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC).Add(time.Duration(r.elapsed.Load()))
}

// through returns a handle that asks beforeCommit, which can refuse, about each commit.
func (r *rig) through(beforeCommit func(driver.Commit) error) *fleet.DB {
	return records.Wrap(rigStore{r.store, r.now, beforeCommit})
}

type rigStore struct {
	driver.Store
	now          func() time.Time
	beforeCommit func(driver.Commit) error
}

func (s rigStore) Beat(ctx context.Context, beat driver.Beat) (driver.Beaten, error) {
	return s.Store.Beat(driver.WithTime(ctx, s.now()), beat)
}

func (s rigStore) Take(ctx context.Context, take driver.Take) (driver.Taken, error) {
	return s.Store.Take(driver.WithTime(ctx, s.now()), take)
}

func (s rigStore) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	return s.Store.Load(driver.WithTime(ctx, s.now()), selects...)
}

func (s rigStore) Commit(ctx context.Context, commit driver.Commit) (time.Time, error) {
	if s.beforeCommit != nil {
		if err := s.beforeCommit(commit); err != nil {
			return time.Time{}, err
		}
	}
	return s.Store.Commit(driver.WithTime(ctx, s.now()), commit)
}

func (r *rig) ok(err error) {
	r.Helper()
	require.NoError(r, err)
}

func (r *rig) apply(file string) {
	r.Helper()
	_, err := r.operator.Apply(r.Context(), []byte(file))
	r.ok(err)
}

func (r *rig) writer(instance, agent, release string) *heartbeat.Writer {
	w, err := heartbeat.NewWriter(r.db, []string{agent}, heartbeat.WithInstance(instance), heartbeat.WithProcess("host", 1), heartbeat.WithRelease(release))
	r.ok(err)
	return w
}

func (r *rig) start(agents ...string) {
	for _, agent := range agents {
		r.ok(r.writer(agent, agent, "").Beat(r.Context()))
	}
}

// wait moves the clock, and then lets the sidecars of some agents beat.
func (r *rig) wait(d time.Duration, beating ...string) {
	r.elapsed.Add(int64(d))
	for _, agent := range beating {
		_, err := records.From(r.db).Beat(r.Context(), agent, []string{agent})
		r.ok(err)
	}
}

func (r *rig) agent(name string) *heartbeat.Agent {
	return heartbeat.NewAgent(r.db, name, heartbeat.WithInstance(name))
}

func (r *rig) add(id, to string) {
	_, err := delegation.Enqueue(r.Context(), r.db, delegation.Request{ID: id, To: to, Description: "work"})
	r.ok(err)
}

func (r *rig) hold(id, agent string) *heartbeat.Claim {
	r.add(id, agent)
	claim, err := r.agent(agent).Claim(r.Context())
	r.ok(err)
	require.Equal(r, id, claim.ID)
	return claim
}

func (r *rig) cool(agent string, reason fleet.Reason, model string) {
	_, err := r.operator.AddCooldown(r.Context(), failover.CooldownRequest{Agent: agent, Reason: reason, Model: model})
	r.ok(err)
}

// write stores records as another program would.
func (r *rig) write(changes ...driver.Change) {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	_, err := records.Backend(r.db).Commit(ctx, driver.Commit{Changes: changes})
	r.ok(err)
}

func foreignRecord(kind driver.Kind, key string, props driver.Props) driver.Change {
	return driver.Change{Kind: kind, Key: key, Expect: driver.Either, Set: props}
}

// dump reads every record of some kinds, or with none of all.
func (r *rig) dump(kinds ...driver.Kind) map[string]driver.Props {
	if kinds == nil {
		kinds = driver.Kinds()
	}
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	all := map[string]driver.Props{}
	for _, kind := range kinds {
		snapshot, err := r.store.Load(ctx, driver.Select{Kind: kind})
		r.ok(err)
		for _, record := range snapshot.Records[0] {
			all[string(kind)+"/"+record.Key] = record.Props
		}
	}
	return all
}

// monitor returns one that takes no jump of the clock for a blind gap.
func (r *rig) monitor(db *fleet.DB, options failover.MonitorOptions) *failover.Monitor {
	if options.Interval = 365 * 24 * time.Hour; options.Logger == nil {
		options.Logger = discardLog
	}
	m, err := failover.NewMonitor(db, options)
	r.ok(err)
	return m
}

func (r *rig) passWith(m *failover.Monitor) []string {
	r.Helper()
	report, err := m.Pass(r.Context())
	r.ok(err)
	return headlines(report.Events)
}

func (r *rig) pass() []string {
	r.Helper()
	return r.passWith(r.monitor(r.db, failover.MonitorOptions{}))
}

// passes requires that a pass has exactly these events.
func (r *rig) passes(events ...string) {
	r.Helper()
	require.ElementsMatch(r, events, r.pass())
}

// passesAfter requires that nothing happens at a limit, and these events just past it.
func (r *rig) passesAfter(limit time.Duration, beating []string, events ...string) {
	r.Helper()
	r.wait(limit, beating...)
	r.passes()
	r.wait(instant)
	r.passes(events...)
}

func headlines(events []fleet.Event) (lines []string) {
	for _, e := range events {
		lines = append(lines, fmt.Sprintf("%s %s %s %s", e.Code, e.Subject, e.Change, e.Severity))
	}
	return lines
}

func (r *rig) log() []string {
	events, err := r.operator.Events(r.Context(), failover.EventFilter{})
	r.ok(err)
	return headlines(events)
}

func (r *rig) check(options failover.CheckOptions) failover.Report {
	r.Helper()
	report, err := failover.Check(r.Context(), r.db, options)
	r.ok(err)
	return report
}

func (r *rig) health(agent string) failover.AgentReport {
	r.Helper()
	return r.check(failover.CheckOptions{Agents: []string{agent}}).Agents[0]
}

func (r *rig) task(id string) fleet.Task {
	task, err := r.operator.Task(r.Context(), id)
	r.ok(err)
	return task
}

func (r *rig) role(primary string) fleet.Role {
	role, _, err := r.agent(primary).HoldsRole(r.Context(), primary)
	r.ok(err)
	return role
}
