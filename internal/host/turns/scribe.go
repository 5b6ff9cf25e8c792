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

// scribe is the part of a Keeper that calls the store. One goroutine uses it.
type scribe struct {
	*Keeper
	// What the store has, by the Keeper's clock.
	stored  picture
	wroteAt time.Time // by the wall clock, which runs on in a freeze, as the store's does
	// unsent is kept until the store is known to have it. Its id lets a write whose reply was lost count once.
	unsent   activity.News
	unsentID string
	// leftOver means that the instance has turns from an earlier Keeper.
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
func (s *scribe) picture(now time.Time, p *policy.Policy) picture {
	turns := s.tracker.Summary(now, p)
	return picture{turns, s.tracker.Omitted(turns), s.tracker.Exchanges(now, p), s.tracker.Listened(), s.proxy.unused()}
}

func (s *scribe) run(ctx context.Context) {
	failures := timing.NewFailureLog(s.log, "turns not stored", "turns are stored again")
	crowding := timing.NewFailureLog(s.log, "turns forgotten", "there is room for every turn again")
	var err error
	for pause := time.Duration(0); timing.Sleep(ctx, pause); {
		read, write, used := s.due()
		if !read {
			pause = 0
			await(ctx, s.judged, human.MaxDuration)
			continue
		}
		if write {
			crowding.Note(ctx, s.takeNews())
		}
		if err = s.pass(ctx, write); used && !errors.Is(err, errNotArrived) {
			failures.Note(ctx, err)
		}
		pause = s.pauseAfter(err, pause)
	}
	s.finish(ctx, err)
}

// pauseAfter backs off as far as a beat interval.
func (s *scribe) pauseAfter(err error, last time.Duration) time.Duration {
	p := s.policy()
	if err == nil {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	longest := min(writeEvery, p.BeatInterval)
	switch {
	case errors.Is(err, errNotArrived):
	case errors.Is(err, fleet.ErrMisconfigured):
		return p.BeatInterval
	default:
		s.trustedFrom = s.now().Add(p.FunctionalThreshold)
	}
	return min(max(2*last, tick(p)/4), longest)
}

// finish stores what is left, briefly, and only if the store has been answering.
func (s *scribe) finish(ctx context.Context, last error) {
	if last != nil && !errors.Is(last, context.Canceled) && !errors.Is(last, errNotArrived) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for s.closing = true; ; {
		_ = s.takeNews()
		s.mu.Lock()
		listened := s.tracker.Listened()
		s.mu.Unlock()
		if s.unsentID == "" && sameKeys(listened, s.stored.listened) || s.pass(ctx, true) != nil {
			return
		}
	}
}

// due says what the store is needed for now.
func (s *scribe) due() (read, write, used bool) {
	p := s.policy()
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	if s.readAt.IsZero() {
		return true, false, s.used
	}
	current := s.picture(now, p)
	serving := s.tracker.Serving(now, p)
	write = s.unsentID != "" || s.leftOver || s.writeDue(current, now, p)
	switch unread := now.Sub(s.readAt); {
	case len(serving) > 0:
		read = unread >= tick(p)*9/10
	case len(s.stored.turns) > 0: // an operator may have aborted one
		read = unread >= min(2*timing.Tick, p.BeatInterval)
	}
	return read || write, write, s.used
}

func (s *scribe) writeDue(current picture, now time.Time, p *policy.Policy) bool {
	news, urgent := s.tracker.HasNews()
	quiet := time.Now().Round(0).Sub(s.wroteAt).Abs()
	// The next look is a tick away, and by then a reader must not be misled.
	misleads := !activity.JudgedAlike(s.stored.turns, current.turns, now.Add(tick(p)), p)
	switch {
	case urgent || misleads || len(current.exchanges) != len(s.stored.exchanges) ||
		!sameKeys(current.listened, s.stored.listened):
		return quiet >= tick(p)/2
	case news || current.proxyUnused != s.stored.proxyUnused || !slices.Equal(current.turns, s.stored.turns) ||
		!maps.EqualFunc(current.omitted, s.stored.omitted, slices.Equal):
		return quiet >= min(writeEvery, p.BeatInterval)
	case len(current.turns) > 0:
		return quiet >= p.BeatInterval || slices.ContainsFunc(current.turns, func(turn activity.Turn) bool {
			return (turn.Waiting || turn.Unseen) && turn.Task != "" && quiet >= records.RenewWaitEvery(p.Agent(turn.Agent))
		})
	}
	for agent, at := range current.listened {
		stored := s.stored.listened[agent]
		if at.After(stored) && (quiet >= p.BeatInterval || now.Sub(stored) > p.Agent(agent).FunctionalThreshold*2/3) {
			return true
		}
	}
	return false
}

// takeNews returns an error if the tracker had to forget turns.
func (s *scribe) takeNews() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if news, _ := s.tracker.HasNews(); !news || s.unsentID != "" {
		return nil
	}
	s.unsent, s.unsentID = s.tracker.TakeNews(), random.ID()
	if s.unsent.Forgotten == 0 {
		return nil
	}
	return errs.Errorf("more than %d turns are open, so the longest silent ones are no longer judged", activity.MaxTurns).
		WithHint("Report the end of each turn, or list the open ones.")
}

func sameKeys(a, b map[string]time.Time) bool {
	return maps.EqualFunc(a, b, func(time.Time, time.Time) bool { return true })
}
