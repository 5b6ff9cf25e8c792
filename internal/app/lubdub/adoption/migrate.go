// Package adoption tidies a graph that other programs wrote, for `lubdub migrate`.
//
// Nothing else depends on it: lubdub reads such a graph as it stands. Every write is
// small, guarded and complete in itself, so a migration can run beside live writers,
// be interrupted, and be repeated. What it cannot settle it leaves, and reports.
package adoption

import (
	"context"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Options adjusts a migration.
type Options struct {
	DryRun bool
	// KeepLegacy leaves AgentHeartbeat nodes to an older monitor that still runs.
	KeepLegacy bool
	// Progress is told, after each batch, how many of something are done.
	Progress func(what string, done int)
}

// Report is what a migration did or, in a dry run, would do.
type Report struct {
	DryRun           bool `json:"dry_run"`
	HeartbeatsFolded int  `json:"heartbeats_folded"`
	DuplicatesMerged int  `json:"duplicates_merged"`
	StampsNormalised int  `json:"timestamps_normalised"`
	TasksAdopted     int  `json:"tasks_adopted"`
	// Kept lists the values that are kept under another name.
	Kept []Note `json:"kept"`
	// Left lists the first of the LeftCount things that stay as they were.
	Left      []Note `json:"left"`
	LeftCount int    `json:"left_count"`
	Warnings  []Note `json:"warnings"`
}

// Note says something about a node.
type Note struct {
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
}

func (r *Report) leave(subject, why string) {
	const maxListed = 100
	if r.LeftCount++; len(r.Left) < maxListed {
		r.Left = append(r.Left, Note{subject, why})
	}
}

const (
	// scanTimeout bounds a call that may read every task.
	scanTimeout = 2 * time.Minute
	// setUpTimeout allows for building indexes on a large graph.
	setUpTimeout = time.Hour
)

type migration struct {
	Options
	store   storeio.Store
	backend driver.Store
	graph   driver.Graph // nil on a store that only lubdub writes
	report  Report
	moved   int // relationships
	// survives says what a dry run's merges would have made of each heartbeat.
	survives map[property]bool
}

type property struct{ node, name string }

// Migrate tidies the store. With an error, the report says what was done before it.
func Migrate(ctx context.Context, db *fleet.DB, options Options) (Report, error) {
	m := migration{Options: options, store: storeio.From(db), backend: storeio.Backend(db), survives: map[property]bool{}}
	m.report = Report{DryRun: options.DryRun, Kept: []Note{}, Left: []Note{}, Warnings: []Note{}}
	if m.Progress == nil {
		m.Progress = func(string, int) {}
	}
	steps := []func(context.Context) error{m.setUp, m.adopt}
	if graph, ok := m.backend.(driver.Graph); ok {
		m.graph = graph
		steps = []func(context.Context) error{m.setUp, m.mergeAgents, m.normalise, m.adopt, m.noteBadIDs}
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return m.report, err
		}
	}
	return m.report, nil
}

func (m *migration) setUp(ctx context.Context) error {
	// A read first, so that a store that is away fails within the usual time.
	if view, err := m.store.Read(ctx); err != nil || m.DryRun || view.Missing {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	return m.backend.(driver.Maintained).SetUp(ctx, records.Properties())
}

func (m *migration) adopt(ctx context.Context) (err error) {
	switch {
	case !m.DryRun:
		return m.adoptAll(ctx)
	case m.graph != nil:
		ctx, cancel := context.WithTimeout(ctx, scanTimeout)
		defer cancel()
		m.report.TasksAdopted, err = m.graph.Count(ctx, driver.Select{Kind: driver.Task, View: driver.Unfiled})
	default:
		var tasks []records.Task
		_, err = m.store.Read(ctx, records.UnfiledTasks(&tasks, 0))
		m.report.TasksAdopted = len(tasks)
	}
	return err
}

// adoptAll outlasts a few slow calls: new indexes have just made the server plan every statement again.
func (m *migration) adoptAll(ctx context.Context) error {
	const maxStalls = 3
	for stalls := 0; ; {
		adopted, err := m.store.Adopt(ctx, func(adopted int) bool {
			m.Progress("tasks adopted", m.report.TasksAdopted+adopted)
			return true
		})
		if m.report.TasksAdopted += adopted; adopted == 0 {
			stalls++
		}
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil || stalls == maxStalls {
			return err
		}
	}
}

func (m *migration) noteBadIDs(ctx context.Context) error {
	const maxListed = 20
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	unusable, shared, err := m.graph.BadTaskIDs(ctx, maxListed)
	if unusable > 0 {
		m.report.leave(human.Count(unusable, "task"), "the id is missing or not text; run `lubdub doctor`")
	}
	for _, id := range shared {
		m.report.leave("task "+id, "several tasks have this id; run `lubdub doctor`")
	}
	return err
}
