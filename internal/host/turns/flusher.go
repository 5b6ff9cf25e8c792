package turns

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// writeEvery bounds the writes while no verdict changes.
const writeEvery = 5 * time.Second

// flusher is the part of a Manager that calls the store. One goroutine uses it.
type flusher struct {
	*Manager
	// What the store has, by the Manager's clock.
	stored  picture
	wroteAt time.Time // by the wall clock, which runs on in a freeze, as the store's does
	// unsent is kept until the store is known to have it. Its id lets a write whose reply was lost count once.
	unsent   activity.News
	unsentID string
	// leftOver means that the instance has turns from an earlier Manager.
	leftOver bool
	// closing means that the news cannot wait for the instance's first beat.
	closing bool
}

// picture is what an instance stores.
type picture struct {
	turns       []activity.Turn
	omitted     map[string][]uint32
	exchanges   []activity.Exchange
	listened    map[string]time.Time
	proxyUnused bool
}

// picture is called with the lock held.
func (f *flusher) picture(now time.Time, p *policy.Policy) picture {
	turns := f.tracker.Summary(now, p)
	return picture{turns, f.tracker.Omitted(turns), f.tracker.Exchanges(now, p), f.tracker.Listened(), f.proxy.unused()}
}

func (f *flusher) run(ctx context.Context) {
	failures := timing.NewFailureLog(f.log, "turns not stored", "turns are stored again")
	crowding := timing.NewFailureLog(f.log, "turns forgotten", "there is room for every turn again")
	var err error
	for pause := time.Duration(0); timing.Sleep(ctx, pause); {
		read, write, used := f.due()
		if !read {
			pause = 0
			await(ctx, f.judged, human.MaxDuration)
			continue
		}
		if write {
			crowding.Note(ctx, f.takeNews())
		}
		if err = f.pass(ctx, write); used && !errors.Is(err, errNotArrived) {
			failures.Note(ctx, err)
		}
		pause = f.pauseAfter(err, pause)
	}
	f.finish(ctx, err)
}

// pauseAfter backs off as far as a beat interval.
func (f *flusher) pauseAfter(err error, last time.Duration) time.Duration {
	p := f.policy()
	if err == nil {
		return 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	longest := min(writeEvery, p.BeatInterval)
	switch {
	case errors.Is(err, errNotArrived):
	case errors.Is(err, fleet.ErrMisconfigured):
		return p.BeatInterval
	default:
		f.trustedFrom = f.now().Add(p.FunctionalThreshold)
	}
	return min(max(2*last, tick(p)/4), longest)
}

// finish stores what is left, briefly, and only if the store has been answering.
func (f *flusher) finish(ctx context.Context, last error) {
	if last != nil && !errors.Is(last, context.Canceled) && !errors.Is(last, errNotArrived) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for f.closing = true; ; {
		_ = f.takeNews()
		f.mu.Lock()
		listened := f.tracker.Listened()
		f.mu.Unlock()
		if f.unsentID == "" && sameKeys(listened, f.stored.listened) || f.pass(ctx, true) != nil {
			return
		}
	}
}

// due says what the store is needed for now.
func (f *flusher) due() (read, write, used bool) {
	p := f.policy()
	f.mu.Lock()
	defer f.mu.Unlock()
	now := f.now()
	if f.readAt.IsZero() {
		return true, false, f.used
	}
	current := f.picture(now, p)
	serving := f.tracker.Serving(now, p)
	write = f.unsentID != "" || f.leftOver || f.writeDue(current, now, p)
	switch unread := now.Sub(f.readAt); {
	case len(serving) > 0:
		read = unread >= tick(p)*9/10
	case len(f.stored.turns) > 0: // an operator may have aborted one
		read = unread >= min(2*timing.Tick, p.BeatInterval)
	}
	return read || write, write, f.used
}

func (f *flusher) writeDue(current picture, now time.Time, p *policy.Policy) bool {
	news, urgent := f.tracker.HasNews()
	quiet := time.Now().Round(0).Sub(f.wroteAt).Abs()
	// The next look is a tick away, and by then a reader must not be misled.
	misleads := !activity.JudgedAlike(f.stored.turns, current.turns, now.Add(tick(p)), p)
	switch {
	case urgent || misleads || len(current.exchanges) != len(f.stored.exchanges) ||
		!sameKeys(current.listened, f.stored.listened):
		return quiet >= tick(p)/2
	case news || current.proxyUnused != f.stored.proxyUnused || !slices.Equal(current.turns, f.stored.turns) ||
		!maps.EqualFunc(current.omitted, f.stored.omitted, slices.Equal):
		return quiet >= min(writeEvery, p.BeatInterval)
	case len(current.turns) > 0:
		return quiet >= p.BeatInterval || slices.ContainsFunc(current.turns, func(turn activity.Turn) bool {
			return (turn.Waiting || turn.Unseen) && turn.Task != "" && quiet >= records.RenewWaitEvery(p.Agent(turn.Agent))
		})
	}
	for agent, at := range current.listened {
		stored := f.stored.listened[agent]
		if at.After(stored) && (quiet >= p.BeatInterval || now.Sub(stored) > p.Agent(agent).FunctionalThreshold*2/3) {
			return true
		}
	}
	return false
}

// takeNews returns an error if the tracker had to forget turns.
func (f *flusher) takeNews() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if news, _ := f.tracker.HasNews(); !news || f.unsentID != "" {
		return nil
	}
	f.unsent, f.unsentID = f.tracker.TakeNews(), random.ID()
	if f.unsent.Forgotten == 0 {
		return nil
	}
	return errs.Errorf("more than %d turns are open, so the longest silent ones are no longer judged", activity.MaxTurns).
		WithHint("Report the end of each turn, or list the open ones.")
}

func sameKeys(a, b map[string]time.Time) bool {
	return maps.EqualFunc(a, b, func(time.Time, time.Time) bool { return true })
}
