package fleettest

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Instant is the smallest step that tests take across a limit.
const Instant = time.Millisecond

// Through returns a handle that asks beforeCommit, which can refuse, about each commit.
func (f *Fleet) Through(beforeCommit func(driver.Commit) error) *fleet.DB {
	return storeio.Wrap(vetted{f.Store, beforeCommit})
}

type vetted struct {
	driver.Store
	beforeCommit func(driver.Commit) error
}

func (s vetted) Commit(ctx context.Context, commit driver.Commit) (time.Time, error) {
	if err := s.beforeCommit(commit); err != nil {
		return time.Time{}, err
	}
	return s.Store.Commit(ctx, commit)
}

// Replica returns a Writer for one agent, as the named instance.
func (f *Fleet) Replica(instance, agent, release string) *heartbeat.Writer {
	return f.Writer([]string{agent},
		heartbeat.WithInstance(instance), heartbeat.WithProcess("host", 1), heartbeat.WithRelease(release))
}

// Start has each agent beat once, as an instance of its own name.
func (f *Fleet) Start(agents ...string) {
	for _, agent := range agents {
		f.OK(f.Replica(agent, agent, "").Beat(f.Ctx))
	}
}

// Wait moves the clock, and then lets the sidecars of some agents beat.
func (f *Fleet) Wait(d time.Duration, beating ...string) {
	f.Store.Advance(d)
	for _, agent := range beating {
		_, err := storeio.From(f.DB).Beat(f.Ctx, agent, []string{agent})
		f.OK(err)
	}
}

// Started returns an Agent of the instance that Start gave it.
func (f *Fleet) Started(name string) *heartbeat.Agent {
	return f.Agent(name, heartbeat.WithInstance(name))
}

// AddFor queues a task for an agent, and leaves the clock alone.
func (f *Fleet) AddFor(id, to string) {
	_, err := delegation.Enqueue(f.Ctx, f.DB, delegation.Request{ID: id, To: to, Description: "work"})
	f.OK(err)
}

// Hold has a started agent claim a new task.
func (f *Fleet) Hold(id, agent string) *heartbeat.Claim {
	f.AddFor(id, agent)
	claim, err := f.Started(agent).Claim(f.Ctx)
	f.OK(err)
	require.Equal(f, id, claim.ID)
	return claim
}

// Cool starts a cooldown as an operator would.
func (f *Fleet) Cool(agent string, reason fleet.Reason, model string) {
	_, err := f.Op.AddCooldown(f.Ctx, failover.CooldownRequest{Agent: agent, Reason: reason, Model: model})
	f.OK(err)
}

// Foreign is a record as another program would write it.
func Foreign(kind driver.Kind, key string, props driver.Props) driver.Change {
	return driver.Change{Kind: kind, Key: key, Expect: driver.Either, Set: props}
}

// Dump reads every record of some kinds, or with none of all.
func (f *Fleet) Dump(kinds ...driver.Kind) map[string]driver.Props {
	if kinds == nil {
		kinds = driver.Kinds()
	}
	ctx, cancel := context.WithTimeout(f.Ctx, time.Minute)
	defer cancel()
	all := map[string]driver.Props{}
	for _, kind := range kinds {
		snapshot, err := f.Store.Store.Load(ctx, driver.Select{Kind: kind})
		f.OK(err)
		for _, record := range snapshot.Records[0] {
			all[string(kind)+"/"+record.Key] = record.Props
		}
	}
	return all
}

// Monitor returns one that takes no jump of the clock for a blind gap.
func (f *Fleet) Monitor(db *fleet.DB, options failover.MonitorOptions) *failover.Monitor {
	if options.Interval = 365 * 24 * time.Hour; options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	m, err := failover.NewMonitor(db, options)
	f.OK(err)
	return m
}

// PassWith returns the headlines of one pass.
func (f *Fleet) PassWith(m *failover.Monitor) []string {
	f.Helper()
	report, err := m.Pass(f.Ctx)
	f.OK(err)
	return Headlines(report.Events)
}

// Pass returns the headlines of one pass by a new monitor.
func (f *Fleet) Pass() []string {
	f.Helper()
	return f.PassWith(f.Monitor(f.DB, failover.MonitorOptions{}))
}

// Passes requires that a pass has exactly these events.
func (f *Fleet) Passes(events ...string) {
	f.Helper()
	require.ElementsMatch(f, events, f.Pass())
}

// PassesAfter requires that nothing happens at a limit, and these events just past it.
func (f *Fleet) PassesAfter(limit time.Duration, beating []string, events ...string) {
	f.Helper()
	f.Wait(limit, beating...)
	f.Passes()
	f.Wait(Instant)
	f.Passes(events...)
}

// Headlines gives each event as "CODE subject change severity".
func Headlines(events []fleet.Event) (lines []string) {
	for _, e := range events {
		lines = append(lines, fmt.Sprintf("%s %s %s %s", e.Code, e.Subject, e.Change, e.Severity))
	}
	return lines
}

// EventLog returns the headlines of all events.
func (f *Fleet) EventLog() []string {
	events, err := f.Op.Events(f.Ctx, failover.EventFilter{})
	f.OK(err)
	return Headlines(events)
}

// Check returns a report.
func (f *Fleet) Check(options failover.CheckOptions) failover.Report {
	f.Helper()
	report, err := failover.Check(f.Ctx, f.DB, options)
	f.OK(err)
	return report
}

// Health returns one agent's report.
func (f *Fleet) Health(agent string) failover.AgentReport {
	f.Helper()
	return f.Check(failover.CheckOptions{Agents: []string{agent}}).Agents[0]
}

// Role returns who holds a role.
func (f *Fleet) Role(primary string) fleet.Role {
	role, _, err := f.Started(primary).HoldsRole(f.Ctx, primary)
	f.OK(err)
	return role
}
