package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Writer writes the infra heartbeats and the exit of one instance. It is safe for concurrent use.
type Writer struct {
	store   storeio.Store
	spec    records.Instance // without its agents, which change: see current
	probe   func(context.Context) error
	log     *slog.Logger
	changed chan struct{} // wakes Run
	// keepsLeavers leaves an agent in the fleet when SetAgents drops it.
	keepsLeavers bool

	mu      sync.Mutex
	agents  []string
	status  WriterStatus
	arrived arrival
}

// arrival is how the instance was last registered.
type arrival struct {
	policyVersion string
	agents        []string
	looping       bool // further beats are due
}

// WriterStatus says how a Writer is doing, by the local clock.
type WriterStatus struct {
	LastBeat time.Time // the latest stored beat; zero if none
	NextBeat time.Time // when Run tries next; zero if it is not running
	Err      error     // why the latest try stored no beat; nil if it did
}

// NewWriter returns a Writer for at least one agent. It does not contact the store.
func NewWriter(db *fleet.DB, o Options) (*Writer, error) {
	agents, err := sortedAgents(o.Agents)
	spec := records.Instance{ID: cmp.Or(o.Instance, random.ID()), Host: o.Machine, PID: o.PID, Release: o.Release}
	err = cmp.Or(err, limits.Name("instance id", spec.ID),
		limits.OptionalName("release", spec.Release), limits.OptionalName("host", spec.Host))
	if err != nil {
		return nil, err
	}
	return &Writer{
		store: storeio.From(db), spec: spec, agents: agents, probe: o.Probe, log: o.Log, changed: make(chan struct{}, 1),
	}, nil
}

// Instance returns the instance's id.
func (w *Writer) Instance() string { return w.spec.ID }

// Status returns the outcome of the latest try.
func (w *Writer) Status() WriterStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.status
}

// Beat runs the probe, if there is one, and stores one beat. It bypasses the breaker.
func (w *Writer) Beat(ctx context.Context) error { return w.beatOnce(ctx, false) }

// BeatAgainSoon is Beat for a caller that will beat again within the policy's interval, and says so in the store.
func (w *Writer) BeatAgainSoon(ctx context.Context) error { return w.beatOnce(ctx, true) }

func (w *Writer) beatOnce(ctx context.Context, looping bool) error {
	err := w.runProbe(ctx)
	if err == nil {
		err = w.beat(ctx, looping)
	} else {
		_ = w.withhold(ctx, err) // the probe's failure is the news
	}
	w.note(err)
	return err
}

func (w *Writer) note(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.status.Err = err; err == nil {
		w.status.LastBeat = time.Now().Round(0) // the wall clock, which runs on while the host sleeps
	}
}

var errProbe = errors.New("the probe failed")

func (w *Writer) runProbe(ctx context.Context) error {
	if w.probe == nil {
		return nil
	}
	const probeTimeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, min(probeTimeout, w.store.Policy().BeatInterval))
	defer cancel()
	if err := w.probe(ctx); err != nil {
		return fmt.Errorf("%w: %w", errProbe, err)
	}
	return nil
}

// beat is one write while all is well. It registers the instance first when it
// starts, returns from a silence, or finds its agents, its records or the policy changed.
func (w *Writer) beat(ctx context.Context, looping bool) error {
	w.mu.Lock()
	last, arrived := w.status.LastBeat, w.arrived
	w.mu.Unlock()
	p, spec := w.store.Policy(), w.current()
	if !last.IsZero() { // the first may have a schema to set up
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.BeatInterval)
		defer cancel()
	}
	registered := (arrived.looping || !looping) && slices.Equal(arrived.agents, spec.Agents)
	if registered && !last.IsZero() && time.Since(last) < 2*p.BeatInterval {
		beaten, err := w.store.Beat(ctx, spec.ID, spec.Agents)
		if err != nil || beaten.Stamped == len(spec.Agents) && beaten.PolicyVersion == arrived.policyVersion {
			return err
		}
	}
	if err := w.arrive(ctx, spec, arrived.agents, looping || arrived.looping); err != nil {
		return err
	}
	beaten, err := w.store.Beat(ctx, spec.ID, spec.Agents)
	if err == nil && beaten.Stamped != len(spec.Agents) {
		return errs.New(fleet.ErrUnavailable, "%s stored the beat for only %d of %d agents",
			w.store, beaten.Stamped, len(spec.Agents))
	}
	return err
}

// footprint is an instance, its tasks and its agents, as stored.
type footprint struct {
	instance records.Instance
	held     []records.Task
	agents   []records.Agent
	watch    records.Watch
}

// update reads the same for an arrival as for an exit, so that a server has
// planned the statement before a process dies.
func (w *Writer) update(ctx context.Context, agents []string, decide func(*records.Tx, *footprint) error) error {
	var f footprint
	return w.store.Update(ctx, func(tx *records.Tx) error { return decide(tx, &f) },
		records.One(&f.instance, w.spec.ID),
		records.HeldTasks(&f.held, driver.Is(records.InstanceProp, w.spec.ID)),
		records.Some(&f.agents, driver.Select{Keys: agents}),
		records.One(&f.watch, records.WatchKey))
}

func (w *Writer) arrive(ctx context.Context, spec records.Instance, before []string, looping bool) error {
	var version string
	err := w.update(ctx, spec.Agents, func(tx *records.Tx, f *footprint) error {
		if !f.instance.ExitedAt.IsZero() {
			return errs.New(fleet.ErrWrongState, "the exit of instance %s has been reported", w.spec.ID).
				WithHint("Beat as a new instance.")
		}
		if looping {
			spec.IntervalSeconds = tx.Policy.BeatInterval.Seconds()
		}
		version = tx.PolicyVersion
		tx.Arrive(&f.instance, spec, f.agents)
		return nil
	})
	if err == nil {
		err = w.retireRemoved(ctx, &spec, before)
	}
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.arrived = arrival{version, spec.Agents, looping}
	}
	return err
}

// ReportExit ends the instance and releases its tasks, so that they move even
// if no monitor runs. Call it after Run has returned. It is safe to repeat.
func (w *Writer) ReportExit(ctx context.Context, exit records.Exit) error {
	spec := w.current()
	exit.Detail = limits.Cut(cmp.Or(secret.Mask(exit.Detail), "ended"), limits.MaxStep)
	report := func(tx *records.Tx, f *footprint) error {
		if !f.instance.Exists() {
			f.instance = spec
		}
		tx.Exit(&f.instance, exit, f.agents, f.held, &f.watch)
		return nil
	}
	if err := w.update(ctx, spec.Agents, report); err != nil {
		return err
	}
	// The process's last claim may have landed between that read and that write.
	return w.update(ctx, spec.Agents, report)
}

// withhold stores why there is no beat, so that a verdict can tell a failing probe from a missing sidecar.
func (w *Writer) withhold(ctx context.Context, why error) error {
	spec, reason := w.current(), limits.Cut(secret.Mask(why.Error()), limits.MaxStep)
	var known records.Instance
	return w.store.Update(ctx, func(tx *records.Tx) error {
		tx.Withhold(&known, spec, reason)
		return nil
	}, records.One(&known, spec.ID))
}
