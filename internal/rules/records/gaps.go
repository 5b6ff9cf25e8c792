package records

import (
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// WatchKey is the key of the one Watch.
const WatchKey = "monitor"

// Watch is the monitors' record of when they were looking.
type Watch struct {
	stored
	Key             string
	PassedAt        time.Time         `stored:"passed_at,omitzero"`
	IntervalSeconds float64           `stored:"interval_seconds,omitzero"`
	Gaps            Gaps              `stored:"gaps,omitzero"`
	Servers         map[string]Server `stored:"servers,omitzero"`
}

func (w *Watch) identity() (driver.Kind, *string) { return driver.Meta, &w.Key }

// Overdue reports whether passes have been recorded, and have stopped.
func (w *Watch) Overdue(now time.Time, p *policy.Policy) bool {
	return !w.PassedAt.IsZero() && now.Sub(w.PassedAt) > human.FromSeconds(w.IntervalSeconds)+p.BeatInterval
}

// NotePass records a pass in w, and returns the blind gap that it found, if any.
func (tx *Tx) NotePass(w *Watch, interval time.Duration) (gap Gap, found bool) {
	if found = w.Overdue(tx.Now, tx.Policy); found {
		gap = tx.NoteGap(w)
	}
	// The time of the read, not of the write, so that a write that stalls shows as a gap too.
	w.PassedAt, w.IntervalSeconds = tx.Now, interval.Seconds()
	tx.Put(w)
	return gap, found
}

// NoteGap records the time since the last pass as a blind gap. Call it before NotePass, for a gap that w does not show.
func (tx *Tx) NoteGap(w *Watch) Gap {
	gap := Gap{Start: w.PassedAt, Due: w.PassedAt.Add(human.FromSeconds(w.IntervalSeconds)), End: tx.Now}
	w.Gaps, w.PassedAt = append(slices.Clone(w.Gaps), gap), tx.Now
	if excess := len(w.Gaps) - maxGaps; excess > 0 {
		w.Gaps = w.Gaps[excess:]
		w.Gaps[0] = Gap{End: w.Gaps[0].End}
	}
	tx.Save(w) // only one monitor adds it
	return gap
}

// maxGaps is how many gaps are kept apart. The first then has no start, and stands for all that went before.
const maxGaps = 100

// Blind returns the times in which no monitor is known to have looked, up to now.
func (w *Watch) Blind(now time.Time, p *policy.Policy) Gaps {
	blind := slices.Clone(w.Gaps)
	if w.Overdue(now, p) {
		blind = append(blind, Gap{Start: w.PassedAt, End: now})
	}
	return blind
}

// Gap is a time in which no pass ran: an outage, a stopped monitor, a sleeping host.
type Gap struct {
	Start time.Time `json:"start"`
	// Due is when the next pass should have run. Until then time counts, as it does between any two passes.
	Due time.Time `json:"due,omitzero"`
	End time.Time `json:"end"`
}

// lostSince returns how much of the gap a clock that started at since leaves out.
func (g Gap) lostSince(since time.Time) time.Duration {
	return max(g.End.Sub(Latest(Latest(g.Start, g.Due), since)), 0)
}

// Gaps are the latest gaps, oldest first.
type Gaps []Gap

func (gaps Gaps) endingAfter(t time.Time) Gaps {
	first := len(gaps)
	for first > 0 && gaps[first-1].End.After(t) {
		first--
	}
	return gaps[first:]
}

// maxGraces bounds the watched time that graces add to one clock, so that gaps which keep coming cannot hide a death.
const maxGraces = 4

// Deadline returns the last moment at which a clock that started at since convicts nobody.
// Each gap that began before the clock had run out stops it, and is followed by a grace.
func (gaps Gaps) Deadline(since time.Time, limit, grace time.Duration) time.Time {
	counted, deadline := since.Add(limit), since.Add(limit)
	for _, gap := range gaps.endingAfter(since.Add(-grace)) {
		if gap.Start.After(deadline) {
			break
		}
		counted = counted.Add(gap.lostSince(since))
		deadline = counted.Add(min(max(gap.End.Add(grace).Sub(counted), 0), maxGraces*grace))
	}
	return deadline
}

// Awake returns the time from since to now, less the gaps.
func (gaps Gaps) Awake(since, now time.Time) time.Duration {
	awake := now.Sub(since)
	for _, gap := range gaps.endingAfter(since) {
		awake -= gap.lostSince(since)
	}
	return max(awake, 0)
}

// Since reports whether there has been a gap since a time.
func (gaps Gaps) Since(t time.Time) bool { return len(gaps) > 0 && gaps[len(gaps)-1].End.After(t) }

// Latest returns the later of two times.
func Latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
