package heartbeat

import (
	"cmp"
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/wake"
)

// lull is what a claim that found nothing leaves to wait for.
type lull struct {
	want wake.Want
	// limit is when to claim again unasked: for the next heartbeat, or because a cooldown ends.
	limit time.Duration
	// unsettled means that the answer depends on what no wake-up tells of, so that only polling will do.
	unsettled bool
}

func (s *queueState) lull(tier string) lull {
	l := lull{want: wake.Want{Revision: s.Dispatch.Revision, Claims: true}, limit: s.Policy.BeatInterval}
	if !s.stampDue() { // a little late, so that one replica stamps and the others find that done
		l.limit = min(l.limit, s.agent.Functional.Add(l.limit).Sub(s.Now)+random.Around(l.limit/60))
	}
	for _, cooldown := range s.agent.Cooldowns {
		if left := cooldown.Until.Sub(s.Now); left > 0 {
			l.limit = min(l.limit, left)
		}
	}
	head, _ := s.first()
	refused, soloFirst := s.refusal(tier) != nil, head != nil && head.Solo
	if !refused && !soloFirst {
		l.want.Queues = s.queues
	}
	l.unsettled = s.runsSolo() || !refused && (soloFirst || len(s.reserved) > 0)
	return l
}

// await waits out a lull, or patience if that is shorter. every is the time between looks; 0 leaves that to the watcher.
func (a *Agent) await(ctx context.Context, l lull, every, patience time.Duration) {
	if l.unsettled {
		patience = min(patience, random.Around(cmp.Or(every, timing.Interval)))
	}
	l.want.Every = every
	a.store.Await(ctx, l.want, min(l.limit, patience))
}
