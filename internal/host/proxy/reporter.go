package proxy

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// patience is how long a call waits for a host in another process. Only the first one does, until the host is back.
const patience = 2 * time.Second

// reporter talks to the host, and has the table obey it.
type reporter struct {
	host  Host
	turns *table
	log   *slog.Logger

	refused sync.Once

	mu      sync.Mutex
	away    bool
	backlog []activity.Report
	told    string // the last reason in the log
	toldAt  time.Time
}

// send returns once the host's reply has been obeyed, or the reports have been put aside.
func (r *reporter) send(reports ...activity.Report) {
	if len(reports) == 0 {
		return
	}
	if r.keep(reports, false) {
		return
	}
	if err := r.exchange(context.Background(), activity.Batch{Reports: reports}, patience); err != nil {
		r.keep(reports, true)
	}
}

// keep puts reports aside if the host is away. Of those, only usage and ends still matter when it is back.
func (r *reporter) keep(reports []activity.Report, failed bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.away = r.away || failed; !r.away {
		return false
	}
	for _, report := range reports {
		if report.Event == activity.EventResult || report.Event == activity.EventEnd {
			report.Text = nil
			r.backlog = append(r.backlog, report)
		}
	}
	r.backlog = r.backlog[max(len(r.backlog)-activity.MaxBatch, 0):]
	return true
}

func (r *reporter) exchange(ctx context.Context, batch activity.Batch, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	reply, err := r.host.Report(ctx, batch)
	if errors.Is(err, errs.ErrInvalid) { // such as a URL that names an unknown agent; to send it again would not help
		r.refused.Do(func() { r.log.Warn("the proxy passes calls on that it cannot report", timing.ErrorAttrs(err)...) })
		return nil
	}
	if err == nil {
		ends, reasons := r.turns.obey(reply)
		r.tell(reasons)
		r.send(ends...)
	}
	return err
}

// tell logs why turns are stopped. A brake stops each new turn for the same reason, which is said once a minute.
func (r *reporter) tell(reasons []string) {
	for _, reason := range reasons {
		r.mu.Lock()
		isNews := reason != r.told || time.Since(r.toldAt) > time.Minute
		if isNews {
			r.told, r.toldAt = reason, time.Now()
		}
		r.mu.Unlock()
		if isNews {
			r.log.Warn("stopped a turn: " + reason)
		}
	}
}

// catchUp sends what was put aside.
func (r *reporter) catchUp(ctx context.Context) error {
	for {
		r.mu.Lock()
		reports := r.backlog
		r.backlog, r.away = nil, len(reports) > 0
		r.mu.Unlock()
		if len(reports) == 0 {
			return nil
		}
		if err := r.exchange(ctx, activity.Batch{Reports: reports}, patience); err != nil {
			r.mu.Lock()
			r.backlog = slices.Concat(reports, r.backlog)
			r.mu.Unlock()
			return err
		}
	}
}

// poll hears of the aborts that come while a call hangs.
func (r *reporter) poll(ctx context.Context) {
	const wait, pause = 5 * time.Second, 20 * time.Millisecond
	failures := timing.NewFailureLog(r.log, "the proxy cannot report; calls go on unwatched", "the proxy reports again")
	for batch := (activity.Batch{Proxy: true}); ctx.Err() == nil; timing.Sleep(ctx, pause) {
		err := r.exchange(ctx, batch, wait+patience)
		if err == nil {
			batch, err = activity.Batch{WaitSeconds: wait.Seconds()}, r.catchUp(ctx)
		}
		if failures.Note(ctx, err); err != nil {
			timing.Sleep(ctx, timing.Tick)
		}
	}
}

// flush makes a last try.
func (r *reporter) flush(reports []activity.Report) {
	r.send(reports...)
	if err := r.catchUp(context.Background()); err != nil {
		r.log.Warn("the proxy's last reports are lost", timing.ErrorAttrs(err)...)
	}
}
