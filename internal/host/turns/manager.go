// Package turns keeps the turns of one instance. It folds their reports in memory, says which have to end, and
// stores a summary. It runs beside the instance's heartbeat.Writer, which it can neither slow nor stop.
//
// The Manager's memory is the authority on turns, and the store on claims. What each failure does:
//
//   - The store is away: reports are still answered, and what is due is stored later, with its true age.
//     Turns that serve a claim are not aborted, since their owners may have declared a silence.
//   - This process is frozen: its clock stands still, so the time counts against no turn.
//   - This process restarts: replies carry a new id, and clients send their open turns again.
package turns

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/budget"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
)

// Manager is safe for concurrent use.
type Manager struct {
	store  storeio.Store
	id     string
	log    *slog.Logger
	masker *secret.Masker
	meter  *budget.Meter

	clock timing.AwakeClock
	born  time.Time
	// reported wakes the judge, and judged the flusher.
	reported, judged chan struct{}
	// living ends with Run, and the watches of processes with it.
	living context.Context // they start in Report, and outlive it
	end    context.CancelFunc

	mu       sync.Mutex
	binding  socket.Binding
	tracker  *activity.Tracker
	used     bool // a report has come
	stopping bool
	proxy    proxyUse
	watched  map[int]bool // pids

	aborts []activity.Abort
	untold bool          // no reply has had the newest of them
	named  chan struct{} // closed when there is a new one, or a new beat
	beat   time.Duration // the longest that a poll is held

	// The flusher's last read, and the time from which claims can be trusted after an outage.
	readAt, trustedFrom time.Time
}

// New returns a Manager for the agents of an instance. It does not contact the store.
func New(store storeio.Store, instance string, agents []string, log *slog.Logger) *Manager {
	m := &Manager{
		store: store, id: random.ID(), log: log, masker: secret.ForErrors(os.Environ()),
		reported: make(chan struct{}, 1), judged: make(chan struct{}, 1),
		binding: socket.Binding{Instance: instance}, tracker: activity.NewTracker(), watched: map[int]bool{},
		aborts: []activity.Abort{}, named: make(chan struct{}),
	}
	m.meter = budget.New(store, instance, log, func() { timing.Wake(m.reported) })
	m.tracker.Account = m.meter
	m.born = m.clock.Now()
	m.living, m.end = context.WithCancel(context.Background())
	m.SetAgents(agents)
	return m
}

// Meter returns what enforces its budgets and brakes.
func (m *Manager) Meter() *budget.Meter { return m.meter }

// Spent returns what its turns have spent.
func (m *Manager) Spent() spend.Spent { return m.meter.Total() }

// now is by a clock that neither a freeze nor a change of the system's time moves.
func (m *Manager) now() time.Time { return m.born.UTC().Round(0).Add(m.clock.Now().Sub(m.born)) }

func (m *Manager) policy() *policy.Policy { return m.store.Policy().Policy }

// Binding says whose turns it keeps.
func (m *Manager) Binding() socket.Binding {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.binding
}

// SetAgents changes the agents, and forgets the turns of those that have gone.
func (m *Manager) SetAgents(agents []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.binding.Agents = slices.Compact(slices.Sorted(slices.Values(agents)))
	m.tracker.Cover(m.binding.Has)
	m.meter.SetAgents(m.binding.Agents)
}

// StopListening says that the process has been told to end. From then on its agents do not count as listening.
func (m *Manager) StopListening() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopping = true
	m.tracker.Fold(m.now(), m.policy(), activity.Batch{Leaving: m.binding.Agents})
	timing.Wake(m.reported)
}

// Report folds a batch, all of it or none. It waits for the store only briefly, where a budget or a brake depends on it.
// The end of ctx only cuts its waits short.
func (m *Manager) Report(ctx context.Context, batch activity.Batch) (activity.Reply, error) {
	batch, mended, err := m.admit(batch)
	if err != nil {
		return activity.Reply{}, err
	}
	m.meter.Prepare(ctx, batch.Reports)
	defer m.meter.Settle(ctx)
	p := m.policy()
	wait := min(human.FromSeconds(batch.WaitSeconds), p.BeatInterval, time.Minute)

	m.mu.Lock()
	defer m.mu.Unlock()
	m.beat = max(m.beat, p.BeatInterval)
	if m.stopping {
		batch.Leaving = batch.Listening
	}
	m.used = true
	m.proxy.note(m.now(), batch)
	nudges := m.tracker.Fold(m.now(), p, batch)
	m.tracker.BrakeReported(m.now(), p, batch.Reports)
	for _, report := range batch.Reports {
		m.watch(report.PID)
	}
	timing.Wake(m.reported)
	m.listAborts()
	if len(m.aborts) > 0 {
		wait = min(wait, timing.Tick) // not 0, or a client whose turn ignores its abort would spin
	}
	if wait > 0 && !m.untold && len(nudges) == 0 {
		named := m.named
		m.mu.Unlock()
		await(ctx, named, wait)
		m.mu.Lock()
	}
	m.untold = false
	return activity.Reply{Sidecar: m.id, Abort: m.aborts, Nudge: nudges, Mended: mended}, nil
}

func (m *Manager) listAborts() {
	before := m.aborts
	m.aborts = m.tracker.Aborts()
	m.untold = m.untold && len(m.aborts) > 0
	if slices.Equal(before, m.aborts) {
		return
	}
	known := make(map[activity.Abort]bool, len(before))
	for _, abort := range before {
		known[abort] = true
	}
	if slices.ContainsFunc(m.aborts, func(abort activity.Abort) bool { return !known[abort] }) {
		m.untold = true
		m.endPolls()
	}
}

func (m *Manager) endPolls() {
	close(m.named)
	m.named = make(chan struct{})
}

// Run judges the turns and stores them until ctx ends. It rides out any trouble with the store.
// Call it once, and let it return before the instance's exit is reported.
func (m *Manager) Run(ctx context.Context) {
	defer m.end()
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() { (&flusher{Manager: m}).run(ctx) })
	writing.Go(func() { m.meter.Run(ctx) })
	for {
		used, open := m.judge()
		// Reports come in bursts, and each pass looks at every turn. So the pause grows with their number.
		spacing := min(50*time.Millisecond+time.Duration(open)*time.Millisecond, max(tick(m.policy()), 50*time.Millisecond))
		pause := human.MaxDuration
		if used {
			pause = tick(m.policy())
		}
		timing.Wake(m.judged)
		if timing.Sleep(ctx, spacing) {
			await(ctx, m.reported, pause-spacing-debounce)
			timing.Sleep(ctx, debounce)
		}
		if ctx.Err() != nil {
			return
		}
	}
}

// debounce lets a report that has waited for the meter be folded before the pass that the meter has woken.
const debounce = time.Millisecond

// tick is how often turns are judged and their claims are read.
func tick(p *policy.Policy) time.Duration { return min(timing.Tick, p.BeatInterval/2) }

// judge reports whether there is anything to time, and how many turns are open.
func (m *Manager) judge() (used bool, open int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if beat := m.policy().BeatInterval; beat < m.beat { // under shorter limits, a waiter that is held here would look frozen
		m.beat = beat
		m.endPolls()
	}
	m.tracker.Brake(m.now(), m.policy())
	// Until the first read, the policy is only the default.
	if now := m.now(); !m.readAt.IsZero() {
		const staleAfter = 5 * timing.Tick
		m.tracker.Judge(now, m.policy(), now.Sub(m.readAt) < staleAfter && !now.Before(m.trustedFrom))
	}
	m.listAborts()
	m.warnOfUnusedProxy(m.policy().FunctionalThreshold)
	return m.used, m.tracker.Len()
}

// Vitals says how long ago things happened, for a supervisor. An age is [Never] if there is no such thing.
type Vitals struct {
	// Working means that a turn is within its clocks, and waits for nobody.
	Working bool
	// Advanced is the last sign of life of a turn that was neither looping nor aborted.
	Advanced time.Duration
	// Aborted is the oldest abort whose turn is still open. Turns of hooks do not count.
	Aborted time.Duration
	// Listened is the last time that any agent listened, unless they have stopped on purpose.
	Listened time.Duration
}

// Never is the age of what has not happened. It is below every limit.
const Never time.Duration = -1

// Vitals counts no time in which this process was frozen.
func (m *Manager) Vitals() Vitals {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	age := func(at time.Time) time.Duration {
		if at.IsZero() {
			return Never
		}
		return now.Sub(at)
	}
	v := m.tracker.Vitals(now, m.policy())
	return Vitals{Working: v.Working, Advanced: age(v.AdvancedAt), Aborted: age(v.AbortedAt), Listened: age(v.ListenedAt)}
}

// await returns on a signal, after a time, or when ctx ends.
func await(ctx context.Context, signal <-chan struct{}, limit time.Duration) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-signal:
	case <-timer.C:
	case <-ctx.Done():
	}
}
