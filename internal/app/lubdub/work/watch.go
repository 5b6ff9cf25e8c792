package work

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/proxy"
	"github.com/lubdub-go/lubdub/internal/host/stream"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

const (
	// busyShare is the share of one core above which a quiet command counts as alive.
	busyShare = 0.05
	busyText  = "busy, with no output"
)

// watch passes a running command's signs of life on to its claim, and notices when it has none.
// Its times are by a clock that stands still while the worker is frozen.
type watch struct {
	host  agentapi.API
	claim *heartbeat.Claim
	out   *output
	// silence, if not zero, is how long the command may show no life.
	silence time.Duration
	// expect is what the claim declared.
	expect time.Duration
	// allowance, if not zero, is still to be declared as the claim's standing one.
	allowance time.Duration
	// cpu returns the processor time that the command has used. It is nil where that is no sign of life.
	cpu func() time.Duration
	// received returns the bytes that its connections have had.
	received func() int64
	progress *progressFile
	// stream is nil unless it prints one.
	stream *stream.Run
	// These are nil unless its model calls pass through a proxy.
	proxy *proxy.Proxy
	calls *modelCalls

	printed atomic.Bool // since the last look
	inTurn  atomic.Bool // it has reported a turn that is open, which the host judges

	clock      timing.AwakeClock
	aliveAt    time.Time // it printed, or reported by itself
	unreported bool
	reportedAt time.Time
	used       time.Duration // what cpu said at reportedAt
	shownBusy  bool

	reports       int64 // of the claim, as far as they are known here
	declaredAt    time.Time
	declaredUntil time.Time
}

// Write notes that the command has printed. What a CLI logs while it waits for its model is no life: each retry has that.
func (w *watch) Write(data []byte) (int, error) {
	if !w.inModel() {
		w.printed.Store(true)
	}
	return len(data), nil
}

// run returns when ctx ends, or with true when the command has been silent for too long.
func (w *watch) run(ctx context.Context) (silent bool) {
	w.aliveAt = w.clock.Now()
	w.reportedAt = w.aliveAt
	for {
		if w.allowance > 0 && w.tell(w.claim.Expect(ctx, w.allowance)) {
			w.allowance = 0
		}
		agent := agentapi.LimitsNow(ctx, w.host, w.claim.ClaimedBy)
		period := min(5*time.Second, agent.Functional.Duration()/5)
		pause := min(period, timing.Tick)
		if w.silence > 0 {
			pause = min(pause, max(w.silence/4, 10*time.Millisecond))
		}
		if !timing.Sleep(ctx, pause) {
			return false
		}
		if w.stream != nil {
			w.stream.Look()
		}
		w.progress.passOn(ctx)
		now, limit := w.clock.Now(), w.silence
		if limit == 0 && w.isOver() { // end it here: a monitor would call it hung, and have the work done again
			limit = max(agent.ModelExpect.Duration(), agent.Expect.Duration(), w.expect)
		}
		if w.printed.Swap(false) {
			w.aliveAt, w.unreported = now, true
			w.claim.SetOutput(w.out.both.last(limits.MaxOutput))
		} else if limit > 0 && w.silent(ctx, now, limit) {
			return true
		}
		if now.Sub(w.reportedAt) >= period { // a chatty command cannot raise the rate
			w.report(ctx, now, agent.StepWarn.Duration())
		}
	}
}

func (w *watch) isOver() bool { return w.stream != nil && w.stream.Over() }

func (w *watch) inModel() bool {
	_, inProxiedCall := w.calls.state()
	return inProxiedCall || w.stream != nil && w.stream.InModel()
}

// report counts a busy processor only for a while: a program that spins is hung too.
func (w *watch) report(ctx context.Context, now time.Time, busyLimit time.Duration) {
	busy := false
	if w.cpu != nil {
		used := w.cpu()
		share := float64(used-w.used) / float64(now.Sub(w.reportedAt))
		busy, w.used = share > busyShare && !w.inModel() && !w.unreported && now.Sub(w.aliveAt) <= busyLimit, used
	}
	w.reportedAt = now
	if !busy && !w.unreported && !w.shownBusy {
		return
	}
	var progress heartbeat.Progress
	if busy {
		progress.Doing = busyText
	}
	if w.tell(w.claim.Progress(ctx, progress)) {
		w.unreported, w.shownBusy = false, busy
	}
}

// tell reports whether a write to the claim needs no repeat. Work itself notices a lost claim.
func (w *watch) tell(err error) bool {
	if err == nil {
		w.reports++
	}
	return !errors.Is(err, fleet.ErrUnavailable)
}

// silent reports whether the command has been quiet for too long, with no excuse.
// While the store is away the command cannot declare anything, and may be waiting for it.
func (w *watch) silent(ctx context.Context, now time.Time, limit time.Duration) bool {
	inProxiedTurn, _ := w.calls.state()
	if (w.inTurn.Load() || inProxiedTurn || w.stream != nil && w.stream.Excused()) && !w.isOver() {
		w.aliveAt = now
		return false
	}
	task, err := w.host.ClaimState(ctx, w.claim.ID, agentapi.ClaimStateRequest{Token: w.claim.Token})
	if err != nil {
		w.aliveAt = w.clock.Now()
		return false
	}
	if task.Reports > w.reports || task.Waiting {
		w.aliveAt = now
	}
	w.reports = task.Reports
	if !task.DeclaredAt.Equal(w.declaredAt) {
		// A freeze so far only makes it longer.
		w.declaredAt, w.declaredUntil = task.DeclaredAt, time.Now().Add(task.DeclaredLeft.Duration())
	}
	if now.Sub(w.aliveAt) <= limit || now.Before(w.declaredUntil) || w.shownBusy {
		return false
	}
	if !w.tell(w.claim.Progress(ctx, heartbeat.Progress{})) { // a store can be read, and yet refuse writes
		w.aliveAt = w.clock.Now()
		return false
	}
	return !w.printed.Load()
}
