package heartbeat

import (
	"cmp"
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Writer writes infra heartbeats for the agents of one instance, all in one
// statement. It is safe for concurrent use.
type Writer struct{ writer *host.Writer }

// WriterStatus says how a Writer is doing, by the local clock.
type WriterStatus struct {
	LastBeat time.Time // the latest stored beat; zero if none
	NextBeat time.Time // when Run tries next; zero if it is not running
	Err      error     // why the latest try stored no beat; nil if it did
}

// NewWriter returns a Writer for at least one agent. It does not contact the store.
func NewWriter(db *fleet.DB, agents []string, options ...Option) (*Writer, error) {
	s := newSettings(options)
	o := s.hostOptions()
	o.Agents = agents
	writer, err := host.NewWriter(db, o)
	if err = cmp.Or(s.checkForWriter(), err); err != nil {
		return nil, err
	}
	return &Writer{writer}, nil
}

// Instance returns the instance's id. Give it to the watched process as LUBDUB_INSTANCE.
func (w *Writer) Instance() string { return w.writer.Instance() }

// Status returns the outcome of the latest try.
func (w *Writer) Status() WriterStatus { return WriterStatus(w.writer.Status()) }

// Beat runs the probe, if there is one, and stores one beat. It bypasses the breaker.
func (w *Writer) Beat(ctx context.Context) error { return w.writer.Beat(ctx) }

// Run beats at once and then every beat interval, behind a circuit breaker,
// until ctx ends; it then returns nil, and reports nothing. It rides out any
// trouble with the store, except that it returns [fleet.ErrMisconfigured] if no
// beat has been stored yet, and [fleet.ErrWrongState] if its exit was reported.
func (w *Writer) Run(ctx context.Context) error { return w.writer.Run(ctx) }

// Agents returns the agents that the Writer beats for, sorted.
func (w *Writer) Agents() []string { return w.writer.Agents() }

// SetAgents replaces the agents, for a process that gains or loses one while it runs.
// It does not contact the store: the next beat does, and Run makes that beat at once.
// An agent that is left out, and that no other instance covers, is then retired until
// a Writer beats for it again.
func (w *Writer) SetAgents(agents []string) error { return w.writer.SetAgents(agents) }

// Exit says how a watched process ended.
type Exit struct {
	// Planned is true for a clean exit or a requested stop. No problem then opens for one infra
	// threshold, and its tasks use no attempt, unless they had been silent for longer than stuck_warn.
	Planned bool
	// Unasked is true for a clean exit that nobody requested. A task that it still held uses an attempt.
	Unasked bool
	// Detail completes "process 12 on web-1 …", such as "exited with status 3".
	Detail string
}

// ReportExit ends the instance and releases its tasks, so that they move even
// if no monitor runs. Call it after Run has returned. It is safe to repeat.
func (w *Writer) ReportExit(ctx context.Context, exit Exit) error {
	return w.writer.ReportExit(ctx, records.Exit{Planned: exit.Planned, Unasked: exit.Unasked, Detail: exit.Detail})
}
