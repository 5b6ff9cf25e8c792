package heartbeat

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Handler does a task and returns its result. Its context ends when the work
// should stop, and [context.Cause] says why: [fleet.ErrTimeout],
// [fleet.ErrClaimLost] (with [fleet.ErrCancelled] if an operator cancelled the
// task), [fleet.ErrShutdown] or, under [WithOutageLimit], [fleet.ErrUnavailable].
//
// An error uses one of the task's attempts; a [Failure] can say more. The task
// is handed back with no attempt used if the handler was told to stop, a timeout
// aside, or if its error is [fleet.ErrUnavailable] or [fleet.ErrNoModel]. A shutdown does use one
// if the work had been silent for longer than stuck_warn. A result that cannot be stored fails the task for good.
type Handler func(ctx context.Context, c *Claim) (result string, err error)

// WorkOption configures [Agent.Work].
type WorkOption func(*workSettings)

type workSettings struct {
	concurrency              int
	poll, drain, outageLimit time.Duration
	lookEvery                time.Duration // 0 leaves it to the watcher
}

// WithConcurrency runs up to n handlers at once. The default is 1.
func WithConcurrency(n int) WorkOption { return func(s *workSettings) { s.concurrency = n } }

// WithPollInterval sets how often an idle worker looks for a task. By default that follows the number
// of idle processes, from several times a second in a small fleet to every 10 s in a very large one.
func WithPollInterval(d time.Duration) WorkOption {
	return func(s *workSettings) { s.poll, s.lookEvery = d, d }
}

// WithDrain sets how long handlers may run on after Work's context has ended. The default is 20 s.
func WithDrain(d time.Duration) WorkOption { return func(s *workSettings) { s.drain = d } }

// WithOutageLimit ends handlers' contexts when the store has been out of reach
// for d, for work that must not go on unless it is sure of its claim.
func WithOutageLimit(d time.Duration) WorkOption { return func(s *workSettings) { s.outageLimit = d } }

// Work claims tasks and runs handler on each, until ctx ends. It completes or
// fails each task by what the handler returns; a panic is a failure.
//
// Under a sidecar that serves the agent, Work goes through its socket. Otherwise, and once that sidecar is
// gone, the process writes its own heartbeats, as one instance for all its agents. When ctx ends Work
// stops claiming, lets handlers drain, hands back what is unfinished, and returns nil.
//
// It rides out trouble with the store. It returns early for [fleet.ErrInvalid] or
// [fleet.ErrMisconfigured] at its start, and with [ErrWedged] once every slot is held by
// a handler that has ignored its ended context for the functional threshold, or the drain
// period if that is longer. Only ending the process stops those handlers.
func (a *Agent) Work(ctx context.Context, handler Handler, options ...WorkOption) error {
	s := workSettings{concurrency: 1, poll: timing.Interval, drain: 20 * time.Second}
	for _, option := range options {
		option(&s)
	}
	if err := cmp.Or(a.invalid, s.check(handler)); err != nil {
		return err
	}
	w := &worker{Agent: a, workSettings: s, handler: handler}
	err := w.run(ctx)
	exit := stoppedWorking
	if errors.Is(err, ErrWedged) {
		exit = records.Exit{Detail: "gave up: its handlers ignore their ended contexts"}
	}
	for _, leave := range w.leaves {
		leave(exit)
	}
	return err
}

var stoppedWorking = records.Exit{Planned: true, Detail: "stopped working"}

// lastWords bounds each of the waits after the drain period.
const lastWords = 3 * time.Second

func (s workSettings) check(handler Handler) error {
	const maxConcurrency = 10_000
	switch {
	case handler == nil:
		return errs.Invalidf("the handler is nil")
	case s.concurrency < 1 || s.concurrency > maxConcurrency:
		return errs.Invalidf("the concurrency is %d; use 1 to %d", s.concurrency, maxConcurrency)
	case s.poll <= 0 || s.drain < 0 || s.outageLimit < 0:
		return errs.Invalidf("the poll interval has to be positive, and the drain period and outage limit not negative")
	}
	return nil
}

// worker is one call of Work.
type worker struct {
	*Agent
	workSettings
	handler Handler

	// session is where it claims now. An earlier one is kept to the end, for the jobs that were claimed there.
	session *host.Session
	leaves  []func(records.Exit)

	stuck atomic.Int64 // slots
	quit  context.CancelCauseFunc
}

func (w *worker) run(ctx context.Context) error {
	ctx, w.quit = context.WithCancelCause(ctx)
	defer w.quit(nil)
	// Three stages of stopping: no more claims, no more handling, no more delivering.
	handling, stopHandling := context.WithCancelCause(context.WithoutCancel(ctx))
	delivering, stopDelivering := context.WithCancel(context.WithoutCancel(ctx))
	defer stopHandling(nil)
	defer stopDelivering()

	var jobs sync.WaitGroup
	slots := make(chan struct{}, w.concurrency)
	err := w.claimInto(ctx, slots, func(session *host.Session, c *Claim) {
		jobs.Go(func() {
			out := outcome{err: fleet.ErrShutdown, stopped: fleet.ErrShutdown}
			if ctx.Err() == nil {
				out = w.handle(handling, session, c)
			}
			w.deliver(delivering, c, out)
			<-slots
		})
	})

	drain := w.drain
	if why := context.Cause(ctx); errors.Is(why, ErrWedged) {
		drain, err = 0, why
	}
	drained := time.AfterFunc(drain, func() { stopHandling(fleet.ErrShutdown) })
	defer drained.Stop()
	givenUp := time.AfterFunc(drain+2*lastWords, stopDelivering)
	defer givenUp.Stop()
	jobs.Wait()
	return err
}

// claimInto starts a job for each claim, while there is a slot for it.
func (w *worker) claimInto(ctx context.Context, slots chan struct{}, start func(*host.Session, *Claim)) error {
	claims := timing.NewFailureLog(w.log.With("agent", w.name), "cannot claim", "claiming again")
	// A claim that is cut off may land all the same, so one on its way gets a moment to arrive.
	claiming, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	defer context.AfterFunc(ctx, func() {
		timing.Sleep(claiming, time.Second)
		cutOff()
	})()
	for reached := false; ; {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return nil
		}
		reply, err := w.claim(ctx, claiming)
		if !reached && (errors.Is(err, fleet.ErrMisconfigured) || errors.Is(err, fleet.ErrInvalid)) {
			return err
		}
		reached = reached || err == nil
		claims.Note(ctx, err)
		if reply.Task != nil {
			start(w.session, newClaim(w.session, reply))
			continue
		}
		<-slots
		reply.Idle.Every = agentapi.SecondsOf(w.lookEvery)
		if err != nil || w.session.Await(ctx, w.name, reply.Idle) != nil {
			timing.Sleep(ctx, random.Around(max(w.poll, time.Second)))
		}
	}
}

// claim tries once for a task. It first finds a host if there is none yet, or if the inherited one is gone.
func (w *worker) claim(ctx, claiming context.Context) (reply agentapi.ClaimReply, err error) {
	if w.session == nil {
		if err := w.join(ctx, host.ForTasks); err != nil {
			return reply, err
		}
	}
	request := w.claimRequest()
	request.NeedsInstance, err = w.session.Inherited, agentapi.ErrInstanceEnded
	if !w.session.Abandoned() {
		reply, err = w.claimOnce(claiming, w.session, request)
	}
	if !errors.Is(err, agentapi.ErrInstanceEnded) {
		return reply, err
	}
	w.log.Warn("the inherited instance has ended: working on as a new one", "agent", w.name, "instance", w.instance)
	if err := w.join(ctx, host.OwnInstance); err != nil {
		return reply, err
	}
	return w.claim(ctx, claiming)
}

func (w *worker) join(ctx context.Context, need host.Need) error {
	session, leave, err := w.member.Join(ctx, need)
	if err == nil {
		w.session, w.leaves = session, append(w.leaves, leave)
	}
	return err
}
