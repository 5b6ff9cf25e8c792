package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/plan"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/wake"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// MonitorOptions configures a [Monitor]. The zero value works.
type MonitorOptions struct {
	// Interval is the time between passes: by default 1 s under Run, and 60 s
	// for a caller of Pass, such as cron. A longer wait counts as a blind gap.
	// Under Run an exit brings the next pass forward, to within a tenth of the interval.
	Interval time.Duration
	// DryRun reports what a pass would do, and writes nothing.
	DryRun bool
	// Checks are run beside the passes.
	Checks []CustomCheck
	// Logger gets each event, and trouble with the store. The default is [slog.Default].
	Logger *slog.Logger
	// AfterPass is called after each pass of Run, failed or not. It must not block.
	AfterPass func(PassReport, error)
}

// PassReport says what one pass did.
type PassReport struct {
	At time.Time `json:"at"` // by the store's clock
	// Events are those that it stored or, in a dry run, would have. They have no Seq.
	Events []fleet.Event `json:"events"`
}

// Monitor releases failed agents' tasks, moves roles, stops overlong runs and
// keeps problems current. Any number may run on one fleet.
type Monitor struct {
	store   storeio.Store
	options MonitorOptions
	checks  []*checkRunner

	mu          sync.Mutex // one pass at a time
	degradation degradationLog
	outages     outages
	rolledAt    time.Time
	prunedAt    time.Time
	revision    string // of the dispatch record, as the last pass read it
}

// NewMonitor returns a Monitor. It does not contact the store.
func NewMonitor(db *fleet.DB, options MonitorOptions) (*Monitor, error) {
	if options.Interval < 0 {
		return nil, errs.Invalidf("the monitor's interval is %s; it cannot be negative", options.Interval)
	}
	options.Logger = cmp.Or(options.Logger, slog.Default())
	checks, err := newCheckRunners(options.Checks)
	if err != nil {
		return nil, err
	}
	return &Monitor{store: storeio.From(db), options: options, checks: checks}, nil
}

// Run makes passes until ctx ends, and then returns nil. It rides out trouble
// with the store, except that it returns [fleet.ErrMisconfigured] from its first pass.
func (m *Monitor) Run(ctx context.Context) error {
	interval := cmp.Or(m.options.Interval, time.Second)
	var checks sync.WaitGroup
	defer checks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, check := range m.checks {
		checks.Go(func() { m.repeatCheck(ctx, check, interval) })
	}
	checks.Go(func() { m.repeatRollUp(ctx) })

	passes := timing.NewFailureLog(m.options.Logger, "the monitor's pass failed", "the monitor's passes succeed again")
	for first := true; ; first = false {
		start := time.Now()
		report, err := m.pass(ctx, interval)
		if first && report.At.IsZero() && errors.Is(err, fleet.ErrMisconfigured) {
			return err
		}
		if passes.Note(ctx, err); m.options.AfterPass != nil && ctx.Err() == nil {
			m.options.AfterPass(report, err)
		}
		m.awaitNextPass(ctx, interval, time.Since(start), err == nil)
		if ctx.Err() != nil {
			return nil
		}
	}
}

// awaitNextPass ends early for an exit, a cooldown or a change of mode, since those may free a role.
func (m *Monitor) awaitNextPass(ctx context.Context, interval, took time.Duration, succeeded bool) {
	const looksPerInterval = 10
	// Slow passes are spaced out, but never so far that the wait looks like a blind gap.
	spacing := min(took, m.store.Policy().BeatInterval/4)
	left := interval - took - spacing
	if !timing.Sleep(ctx, spacing) || left <= 0 {
		return
	}
	if !succeeded {
		timing.Sleep(ctx, left)
		return
	}
	m.mu.Lock()
	want := wake.Want{Revision: m.revision, Every: max(interval/looksPerInterval, time.Millisecond)}
	m.mu.Unlock()
	m.store.Await(ctx, want, left)
}

// Pass makes one pass, and runs each custom check once.
func (m *Monitor) Pass(ctx context.Context) (PassReport, error) {
	events, errs := make([][]fleet.Event, len(m.checks)), make([]error, len(m.checks))
	var checks sync.WaitGroup
	for i, check := range m.checks {
		checks.Go(func() { events[i], errs[i] = m.runCheck(ctx, check) })
	}
	report, err := m.pass(ctx, cmp.Or(m.options.Interval, time.Minute))
	if err == nil && m.rollUpDue(report.At) {
		m.rollUp(ctx)
	}
	checks.Wait()
	for i := range m.checks {
		report.Events, err = append(report.Events, events[i]...), cmp.Or(err, errs[i])
	}
	return report, err
}

func (m *Monitor) pass(ctx context.Context, interval time.Duration) (PassReport, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	start := time.Now()
	report := PassReport{Events: []fleet.Event{}}
	var s plan.Snapshot
	err := m.act(ctx, &s, interval, &report)
	if errors.Is(err, errTooOld) { // a new store spends that long on its set-up and its plans, but only once
		err = m.act(ctx, &s, interval, &report)
	}
	err = cmp.Or(err, m.prune(ctx, &s, &report))
	if errors.Is(err, fleet.ErrUnavailable) && ctx.Err() == nil {
		m.outages.noteFailure(start, time.Now(), m.store.Policy().Policy)
	}
	return report, err
}

var errTooOld = errors.New("what the pass had read was too old to act on")

func (m *Monitor) act(ctx context.Context, s *plan.Snapshot, interval time.Duration, report *PassReport) error {
	*s = plan.Snapshot{}
	var readAt time.Time
	err := m.store.UntilSettled(ctx, func() error {
		readAt = time.Now()
		return m.observe(ctx, s, interval, report)
	})
	if err != nil {
		return err
	}
	report.At, m.revision = s.Now, s.Dispatch.Revision
	steps, degraded := plan.Pass(s)
	m.degradation.note(m.options.Logger, degraded, s.Now)
	age := time.Since(readAt)
	err = m.commitAll(ctx, steps, report)
	// Past their deadline the steps read as conflicts, so a monitor that never acts would look well.
	if err == nil && len(steps) > 0 && age > driver.CallTimeout && !m.options.DryRun {
		return errs.Errorf("%w, after %s", errTooOld, human.Rough(age)).
			WithHint("Check the load on the store and on this host.")
	}
	if driver.StoreFailed(err) || m.options.DryRun {
		return err
	}
	return cmp.Or(err, m.tidy(ctx, s, report))
}

// observe loads the snapshot and records the pass. Nothing is convicted unless that write succeeds.
func (m *Monitor) observe(ctx context.Context, s *plan.Snapshot, interval time.Duration, report *PassReport) error {
	if err := loadForPass(ctx, m.store, s); err != nil {
		return err
	}
	tx := records.NewTx(s.View)
	blind := m.hiddenGap(ctx, s, interval)
	if blind != "" {
		tx.NoteGap(&s.Watch)
	}
	if gap, found := tx.NotePass(&s.Watch, interval); found && blind == "" {
		blind = "no pass ran for " + human.Rough(gap.End.Sub(gap.Start))
	}
	if blind != "" {
		tx.Record(fleet.CodeBlindGap, fleet.Info, records.FleetSubject, fleet.Action,
			fmt.Sprintf("%s, so for %s no clock convicts anybody", blind, human.Duration(s.Policy.Grace())))
	}
	events, err := m.commit(ctx, tx)
	if report.Events = append(report.Events, events...); err != nil {
		return err
	}
	m.outages.notePass(&s.Watch)
	if m.options.DryRun {
		return loadUnfiled(ctx, m.store, &s.Snapshot)
	}
	if changed, err := m.store.Ready(ctx, s.View, s.Due); !changed || err != nil {
		return err
	}
	_, err = m.store.Read(ctx, records.Heads(&s.Heads, nil), records.Where(&s.Queues))
	return err
}

// commitAll stores each step by itself, so that one bad record does not stop the rest.
func (m *Monitor) commitAll(ctx context.Context, steps []*records.Tx, report *PassReport) (firstErr error) {
	const maxFailuresInARow = 3
	start, failures := time.Now(), 0
	for _, tx := range steps {
		// The rest is out of date, or the store is away. The next pass plans it again.
		if time.Since(start) > driver.CallTimeout || failures == maxFailuresInARow {
			break
		}
		events, err := m.commit(ctx, tx)
		report.Events = append(report.Events, events...)
		if failures++; !driver.StoreFailed(err) {
			failures = 0
		}
		if !errors.Is(err, driver.ErrConflict) {
			firstErr = cmp.Or(firstErr, err)
		}
	}
	return firstErr
}

// commit stores a Tx, unless this is a dry run, and logs its events.
func (m *Monitor) commit(ctx context.Context, tx *records.Tx) ([]fleet.Event, error) {
	log := m.options.Logger
	if m.options.DryRun {
		log = log.With("dry_run", true)
	} else if err := m.store.Commit(ctx, tx); err != nil {
		return nil, err
	}
	for _, e := range tx.Events {
		level := slog.LevelInfo
		switch {
		case e.Change == fleet.Resolved:
		case e.Severity == fleet.Critical:
			level = slog.LevelError
		case e.Severity == fleet.Warning:
			level = slog.LevelWarn
		}
		log.Log(ctx, level, e.Detail, "code", e.Code, "subject", e.Subject, "change", e.Change)
	}
	return tx.Events, nil
}
