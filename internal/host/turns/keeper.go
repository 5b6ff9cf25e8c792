// Package turns keeps the turns of one instance. It folds their reports in memory, says which have to end, and
// stores a summary. It runs beside the instance's heartbeat.Writer, which it can neither slow nor stop.
//
// The Keeper's memory is the authority on turns, and the store on claims. What each failure does:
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

// Keeper is safe for concurrent use.
type Keeper struct {
	store  storeio.Store
	id     string
	log    *slog.Logger
	masker *secret.Masker
	meter  *budget.Meter

	clock timing.AwakeClock
	born  time.Time
	// reported wakes the judge, and judged the scribe.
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
	named  chan struct{} // closed when there is a new one

	// The scribe's last read, and the time from which claims can be trusted after an outage.
	readAt, trustedFrom time.Time
}

// New returns a Keeper for the agents of an instance. It does not contact the store.
func New(store storeio.Store, instance string, agents []string, log *slog.Logger) *Keeper {
	k := &Keeper{
		store: store, id: random.ID(), log: log, masker: secret.ForErrors(os.Environ()),
		reported: make(chan struct{}, 1), judged: make(chan struct{}, 1),
		binding: socket.Binding{Instance: instance}, tracker: activity.NewTracker(), watched: map[int]bool{},
		aborts: []activity.Abort{}, named: make(chan struct{}),
	}
	k.meter = budget.New(store, instance, log, func() { wake(k.reported) })
	k.tracker.Account = k.meter
	k.born = k.clock.Now()
	k.living, k.end = context.WithCancel(context.Background())
	k.SetAgents(agents)
	return k
}

// Meter returns what enforces its budgets and brakes.
func (k *Keeper) Meter() *budget.Meter { return k.meter }

// Spent returns what its turns have spent.
func (k *Keeper) Spent() spend.Spent { return k.meter.Total() }

// now is by a clock that neither a freeze nor a change of the system's time moves.
func (k *Keeper) now() time.Time { return k.born.UTC().Round(0).Add(k.clock.Now().Sub(k.born)) }

func (k *Keeper) policy() *policy.Policy { return k.store.Policy().Policy }

// Binding says whose turns it keeps.
func (k *Keeper) Binding() socket.Binding {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.binding
}

// SetAgents changes the agents, and forgets the turns of those that have gone.
func (k *Keeper) SetAgents(agents []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.binding.Agents = slices.Compact(slices.Sorted(slices.Values(agents)))
	k.tracker.Cover(k.binding.Has)
	k.meter.SetAgents(k.binding.Agents)
}

// StopListening says that the process has been told to end. From then on its agents do not count as listening.
func (k *Keeper) StopListening() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stopping = true
	k.tracker.Fold(k.now(), k.policy(), activity.Batch{Leaving: k.binding.Agents})
	wake(k.reported)
}

// Report folds a batch, all of it or none. It waits for the store only briefly, where a budget or a brake depends on it.
// The end of ctx only cuts its waits short.
func (k *Keeper) Report(ctx context.Context, batch activity.Batch) (activity.Reply, error) {
	batch, err := k.admit(batch)
	if err != nil {
		return activity.Reply{}, err
	}
	k.meter.Prepare(ctx, batch.Reports)
	defer k.meter.Settle(ctx)
	p := k.policy()
	wait := min(human.FromSeconds(batch.WaitSeconds), p.BeatInterval, time.Minute)

	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stopping {
		batch.Leaving = batch.Listening
	}
	k.used = true
	k.proxy.note(k.now(), batch)
	nudges := k.tracker.Fold(k.now(), p, batch)
	k.tracker.BrakeReported(k.now(), p, batch.Reports)
	for _, report := range batch.Reports {
		k.watch(report.PID)
	}
	wake(k.reported)
	k.listAborts()
	if len(k.aborts) > 0 {
		wait = min(wait, timing.Tick) // not 0, or a client whose turn ignores its abort would spin
	}
	if wait > 0 && !k.untold && len(nudges) == 0 {
		named := k.named
		k.mu.Unlock()
		await(ctx, named, wait)
		k.mu.Lock()
	}
	k.untold = false
	return activity.Reply{Sidecar: k.id, Abort: k.aborts, Nudge: nudges}, nil
}

func (k *Keeper) listAborts() {
	before := k.aborts
	k.aborts = k.tracker.Aborts()
	k.untold = k.untold && len(k.aborts) > 0
	if slices.Equal(before, k.aborts) {
		return
	}
	known := make(map[activity.Abort]bool, len(before))
	for _, abort := range before {
		known[abort] = true
	}
	if slices.ContainsFunc(k.aborts, func(abort activity.Abort) bool { return !known[abort] }) {
		close(k.named)
		k.named, k.untold = make(chan struct{}), true
	}
}

// Run judges the turns and stores them until ctx ends. It rides out any trouble with the store.
// Call it once, and let it return before the instance's exit is reported.
func (k *Keeper) Run(ctx context.Context) {
	defer k.end()
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() { (&scribe{Keeper: k}).run(ctx) })
	writing.Go(func() { k.meter.Run(ctx) })
	for {
		used, open := k.judge()
		// Reports come in bursts, and each pass looks at every turn. So passes are the fewer, the more turns there are.
		rest := min(50*time.Millisecond+time.Duration(open)*time.Millisecond, max(tick(k.policy()), 50*time.Millisecond))
		pause := human.MaxDuration
		if used {
			pause = tick(k.policy())
		}
		wake(k.judged)
		if timing.Sleep(ctx, rest) {
			await(ctx, k.reported, pause-rest)
		}
		if ctx.Err() != nil {
			k.mu.Lock()
			defer k.mu.Unlock()
			k.warnOfUnusedProxy(0)
			return
		}
	}
}

// tick is how often turns are judged and their claims are read.
func tick(p *policy.Policy) time.Duration { return min(timing.Tick, p.BeatInterval/2) }

// judge reports whether there is anything to time, and how many turns are open.
func (k *Keeper) judge() (used bool, open int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.tracker.Brake(k.now(), k.policy())
	// Until the first read, the policy is only the default.
	if now := k.now(); !k.readAt.IsZero() {
		const staleAfter = 5 * timing.Tick
		k.tracker.Judge(now, k.policy(), now.Sub(k.readAt) < staleAfter && !now.Before(k.trustedFrom))
	}
	k.listAborts()
	k.warnOfUnusedProxy(k.policy().FunctionalThreshold)
	return k.used, k.tracker.Len()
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
func (k *Keeper) Vitals() Vitals {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.now()
	age := func(at time.Time) time.Duration {
		if at.IsZero() {
			return Never
		}
		return now.Sub(at)
	}
	v := k.tracker.Vitals(now, k.policy())
	return Vitals{Working: v.Working, Advanced: age(v.AdvancedAt), Aborted: age(v.AbortedAt), Listened: age(v.ListenedAt)}
}

func wake(sleeper chan<- struct{}) {
	select {
	case sleeper <- struct{}{}:
	default:
	}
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
