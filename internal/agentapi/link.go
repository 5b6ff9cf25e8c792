package agentapi

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Link is a process's line to its host. All its turns share one queue of reports, and one long poll brings every stop
// for its turns and claims. Nothing runs while there is nothing to send or to watch. It is safe for concurrent use.
type Link struct {
	api     API
	log     *slog.Logger
	open    context.Context // it ends at Close
	close   context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	queue  reportQueue
	turns  map[turnKey]*Turn
	claims map[activity.HeldClaim]func(lost error) (heeded bool)
	host   string // the id of the host that has had the reports so far

	sending  bool
	answered int64         // the number of the latest report that the host has answered
	tried    chan struct{} // closed after each try to send
	away     bool          // the latest try failed

	polling  bool
	debounce time.Duration      // before each poll, so that quick claims and turns cost no poll each
	repoll   context.CancelFunc // ends the poll that is open
}

type turnKey struct{ agent, id string }

// NewLink returns a Link. Call Close when the process is done with its host.
func NewLink(api API, log *slog.Logger) *Link {
	l := &Link{
		api: api, log: log, turns: map[turnKey]*Turn{}, claims: map[activity.HeldClaim]func(error) bool{},
		tried: make(chan struct{}), repoll: func() {}, debounce: random.Around(timing.Interval / 2),
	}
	l.open, l.close = context.WithCancel(context.Background())
	return l
}

// Close gives the queued reports a moment to leave, and then stops.
func (l *Link) Close() {
	l.flush(time.Second)
	l.mu.Lock()
	l.close()
	l.mu.Unlock()
	l.running.Wait()
}

// WatchClaim calls lost when a claim no longer holds, and again until that returns true or forget is called.
// It only reads: that a process can run a timer says nothing about its work.
func (l *Link) WatchClaim(claim activity.HeldClaim, lost func(why error) (heeded bool)) (forget func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.claims[claim] = lost
	l.repoll()
	l.start(&l.polling, l.poll)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.claims, claim)
		l.repoll()
	}
}

// start runs a loop unless it is running. The caller holds the lock, and the loop clears its own flag.
func (l *Link) start(running *bool, loop func()) {
	if !*running && l.open.Err() == nil {
		*running = true
		l.running.Go(loop)
	}
}

// poll keeps one long poll open.
func (l *Link) poll() {
	for timing.Sleep(l.open, l.debounce) {
		ctx, cancel := context.WithCancel(l.open)
		l.mu.Lock()
		batch := activity.Batch{Claims: slices.Collect(maps.Keys(l.claims)), WaitSeconds: MaxWait.Seconds()}
		for key := range l.turns {
			batch.Open = append(batch.Open, key.id) // which shows that their waiters have not frozen
		}
		l.repoll, l.polling = cancel, len(l.claims)+len(l.turns) > 0
		idle := !l.polling
		l.mu.Unlock()
		if idle {
			cancel()
			return
		}
		if reply, err := l.api.Report(ctx, batch); err == nil {
			l.heed(reply)
		}
		cancel()
	}
}

// enqueue takes a report for the sender. The caller holds the lock.
func (l *Link) enqueue(report queued) {
	l.queue.push(report)
	l.start(&l.sending, l.send)
}

// send delivers the queue in order, until it is empty.
func (l *Link) send() {
	for {
		l.mu.Lock()
		sent, last := l.queue.take()
		l.sending = len(sent) > 0
		l.mu.Unlock()
		if len(sent) == 0 {
			return
		}
		away := !l.deliver(sent)
		l.mu.Lock()
		if l.away = away; away {
			l.queue.putBack(sent)
		} else {
			l.answered = last
		}
		close(l.tried)
		l.tried = make(chan struct{})
		l.mu.Unlock()
		if away && !timing.Sleep(l.open, timing.Interval) {
			return
		}
	}
}

// deliver reports false if the reports have to be sent again.
func (l *Link) deliver(reports []queued) bool {
	batch := activity.Batch{Mend: true}
	for _, report := range reports {
		report.AgeSeconds += time.Since(report.at).Seconds()
		batch.Reports = append(batch.Reports, report.Report)
		if report.Event == activity.EventWait { // its waiter may freeze before the next poll
			batch.Open = append(batch.Open, report.Turn)
		}
	}
	reply, err := l.api.Report(l.open, batch)
	switch {
	case errors.Is(err, fleet.ErrUnavailable):
		return false
	case err != nil:
		l.log.Warn("reports were left out", timing.ErrorAttrs(err)...)
	case reply.Mended != "":
		l.log.Warn("a report had a mistake", "error", reply.Mended)
	}
	l.heed(reply)
	return true
}

// flush waits until the reports so far have been answered. It does not wait for a host that is away.
func (l *Link) flush(patience time.Duration) {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	l.mu.Lock()
	defer l.mu.Unlock()
	for last, late := l.queue.count, false; l.answered < last && !l.away && !late && l.open.Err() == nil; {
		tried := l.tried
		l.mu.Unlock()
		select {
		case <-tried:
		case <-timer.C:
			late = true
		}
		l.mu.Lock()
	}
}

func (l *Link) heed(reply activity.Reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lost := range reply.Lost {
		if tell := l.claims[lost.HeldClaim]; tell != nil && tell(LostError(lost)) {
			delete(l.claims, lost.HeldClaim)
		}
	}
	for _, abort := range reply.Abort {
		if turn := l.turns[turnKey{abort.Agent, abort.Turn}]; turn != nil {
			turn.abort(abort)
		}
	}
	for _, nudge := range reply.Nudge {
		if turn := l.turns[turnKey{nudge.Agent, nudge.Turn}]; turn != nil {
			turn.nudge = nudge.Text
		}
	}
	if reply.Sidecar == "" || reply.Sidecar == l.host {
		return
	}
	if l.host != "" && len(l.turns) > 0 { // a new host has to be told of every open turn
		for _, turn := range l.turns {
			l.queue.putBack(turn.retold())
		}
		l.start(&l.sending, l.send)
	}
	l.host = reply.Sidecar
}

// LostError is the error that a lost claim stands for.
func LostError(lost activity.LostClaim) error {
	var why error = errs.Errorf("%s", lost.Reason)
	if lost.Cancelled {
		why = errs.New(fleet.ErrCancelled, "%s", lost.Reason)
	}
	return errs.New(fleet.ErrClaimLost, "%w", why).WithHint("Stop working on it; nothing was changed.")
}
