package sim

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// link is one program's way to the store, and all that can go wrong on it.
type link struct {
	*world
	name   string
	owner  *process // nil for an operator
	direct bool     // it takes no time and meets no fault

	ended    bool
	cut      bool
	lossy    bool          // some writes land, and their replies are lost
	tardy    bool          // some writes land long after their callers gave up
	deaf     bool          // every wake-up is lost
	thawed   chan struct{} // open while the program is frozen
	frozenAt time.Time
	// freezeAtWrite freezes the program where it hurts most: after a decision, and before its write.
	freezeAtWrite bool

	revision   any       // as its latest claim or pass read it
	looksSince time.Time // its first look after that read
}

// newLink, like the three methods after it, is called with the lock held.
func (w *world) newLink(name string, owner *process) *link {
	l := &link{world: w, name: name, owner: owner}
	w.links = append(w.links, l)
	return l
}

func (l *link) freeze() {
	if l.thawed == nil && !l.ended {
		l.thawed, l.frozenAt = make(chan struct{}), l.now()
	}
}

func (l *link) thaw() {
	if l.freezeAtWrite = false; l.thawed != nil {
		close(l.thawed)
		l.thawed = nil
	}
}

func (l *link) end() {
	l.ended = true
	l.thaw()
}

func (l *link) db() *fleet.DB  { return storeio.Wrap(l) }
func (l *link) String() string { return "the simulated store" }
func (l *link) Close() error   { return nil }

// pause waits for d and then for as long as the program is frozen, which no deadline cuts short.
func (l *link) pause(d time.Duration) {
	for time.Sleep(d); l.whileFrozen(); {
		time.Sleep(d)
	}
}

// whileFrozen waits for as long as the program is frozen, and reports whether it was.
func (l *link) whileFrozen() bool {
	l.mu.Lock()
	thawed := l.thawed
	l.mu.Unlock()
	if thawed != nil {
		<-thawed
	}
	return thawed != nil
}

// latestWrite is how long after its caller gave up a write can land.
const latestWrite = 4 * driver.CallTimeout

var errNoReply = errs.New(driver.ErrUnavailable, "no reply from the simulated store")

// The kinds of call. They salt the dice, so that calls made together arrive in a fixed order.
const (
	beats = -1 - iota
	takes
	commits
)

// call carries one request. land is called with the lock held; loads pass their size as kind.
func (l *link) call(ctx context.Context, kind int, land func(context.Context) error) error {
	if ctx.Err() != nil {
		return errNoReply
	}
	writes := kind < 0
	if !l.direct {
		l.locked(func() {
			if writes && l.freezeAtWrite {
				l.freeze()
			}
		})
		l.pause(l.dice.upTo(l.latency, l.name, kind))
	}
	arrive := func() error {
		l.Calls++
		return land(driver.WithTime(context.Background(), l.now()))
	}

	l.mu.Lock()
	unlucky := writes && (l.lossy || l.tardy) && l.dice.roll(l.name, kind)%5 < 2
	switch {
	case l.direct:
	case l.ended || l.reach == refusing:
		l.mu.Unlock()
		return errNoReply
	case l.cut || l.reach == silent:
		l.mu.Unlock()
		<-ctx.Done()
		return errNoReply
	case unlucky && l.tardy:
		l.inject("late write", l.name)
		l.mu.Unlock()
		l.after(l.dice.upTo(latestWrite, l.name, kind), func() { l.locked(func() { _ = arrive() }) })
		<-ctx.Done()
		return errNoReply
	}
	defer l.mu.Unlock()
	err := arrive()
	if unlucky {
		l.inject("lost reply", l.name)
		return errNoReply
	}
	return err
}

// reply is call for a request with an answer, which a write that lands late must not touch.
func reply[T any](ctx context.Context, l *link, kind int, land func(context.Context) (T, error)) (none T, err error) {
	var answer T
	if err := l.call(ctx, kind, func(ctx context.Context) (err error) {
		answer, err = land(ctx)
		return err
	}); err != nil {
		return none, err
	}
	return answer, nil
}

func (l *link) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	// A worker checks on its claims twice a second, which would be most of a run's cost. Slow reads hold it to the world's pace.
	last := selects[len(selects)-1]
	checksClaims := last.Kind == driver.Task && last.Keys != nil && (last.Omit != nil || isLook(selects)) &&
		!slices.ContainsFunc(selects, readsHeads)
	if l.owner != nil && l.owner.kind != monitor && checksClaims {
		time.Sleep(l.pace)
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), driver.CallTimeout)
		defer cancel()
	}
	look, full := isLook(selects), isFullRead(selects)
	l.locked(func() {
		if full {
			l.looksSince = time.Time{}
		} else if look && slices.ContainsFunc(selects, readsHeads) { // and not only the tasks that it holds
			l.sawLook(l)
		}
	})
	return reply(ctx, l, len(selects), func(ctx context.Context) (driver.Snapshot, error) {
		if look && l.deaf {
			return l.nothingNew(selects), nil
		}
		snapshot, err := l.store.Load(ctx, selects...)
		if full && err == nil {
			l.noteRevision(snapshot)
		}
		return snapshot, err
	})
}

func (l *link) Beat(ctx context.Context, beat driver.Beat) (driver.Beaten, error) {
	return reply(ctx, l, beats, func(ctx context.Context) (driver.Beaten, error) {
		beaten, err := l.store.Beat(ctx, beat)
		if err == nil && beaten.Stamped > 0 {
			l.sawBeat(l.owner, beat)
		}
		return beaten, err
	})
}

func (l *link) Take(ctx context.Context, take driver.Take) (driver.Taken, error) {
	return reply(ctx, l, takes, func(ctx context.Context) (driver.Taken, error) {
		taken, err := l.store.Take(ctx, take)
		if err == nil && taken.Outcome == driver.Took {
			l.sawClaim(l.owner, taken.Task.Key, taken.Task.Props)
		}
		return taken, err
	})
}

func (l *link) Commit(ctx context.Context, commit driver.Commit) (time.Time, error) {
	var trap func()
	switch {
	case l.owner == nil || l.owner.kind != monitor:
	case slices.ContainsFunc(commit.Changes, endsClaim):
		l.locked(func() { trap, l.beforeRelease = l.beforeRelease, nil })
	case slices.ContainsFunc(commit.Changes, failsBack):
		l.locked(func() { trap, l.beforeFailback = l.beforeFailback, nil })
	}
	if trap != nil {
		trap()
	}
	return reply(ctx, l, commits, func(ctx context.Context) (time.Time, error) {
		now, err := l.store.Commit(ctx, commit)
		if err == nil {
			l.sawCommit(l.owner, commit)
			if slices.ContainsFunc(commit.Changes, redispatches) {
				l.redispatches++
			}
		}
		return now, err
	})
}

func (l *link) LastOutage(ctx context.Context, agents []string) (driver.Outage, error) {
	prober, knows := l.store.(driver.Prober)
	if !knows {
		return driver.Outage{}, nil
	}
	return reply(ctx, l, 0, func(ctx context.Context) (driver.Outage, error) { return prober.LastOutage(ctx, agents) })
}

func endsClaim(c driver.Change) bool {
	return c.Kind == driver.Task && c.Facts[driver.Status] == driver.InProgress && c.Set[driver.Status] != nil
}

func failsBack(c driver.Change) bool {
	reason, _ := c.Set["reason"].(string)
	return c.Kind == driver.Role && strings.HasPrefix(reason, "it has been available")
}
