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
	gap := Gap{w.PassedAt, tx.Now}
	w.Gaps, w.PassedAt = append(slices.Clone(w.Gaps[max(0, len(w.Gaps)-maxGaps+1):]), gap), tx.Now
	tx.Save(w) // only one monitor adds it
	return gap
}

const maxGaps = 16

// Blind returns the times in which no monitor is known to have looked, up to now. If gaps
// have been forgotten, the first has no start: it stands for the time in which they lay.
func (w *Watch) Blind(now time.Time, p *policy.Policy) Gaps {
	blind := slices.Clone(w.Gaps)
	if len(blind) == maxGaps {
		blind = slices.Insert(blind, 0, Gap{End: blind[0].Start})
	}
	if w.Overdue(now, p) {
		blind = append(blind, Gap{w.PassedAt, now})
	}
	return blind
}

// Gap is a time in which no pass ran: an outage, a stopped monitor, a sleeping host.
type Gap struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// Gaps are the latest gaps, oldest first.
type Gaps []Gap

// MaxRenewals is how often a new gap can renew the grace of something that stays silent.
const MaxRenewals = 5

// Deadline returns the last moment at which a clock that started at since
// convicts nobody: its limit, or the end of the grace after any gap that began
// before the clock had run out.
func (gaps Gaps) Deadline(since time.Time, limit, grace time.Duration) time.Time {
	deadline, graces := since.Add(limit), 0
	for _, gap := range gaps {
		if gap.End.After(since) {
			graces++
		}
		if graces > 1+MaxRenewals || gap.Start.After(deadline) {
			break
		}
		deadline = Latest(deadline, gap.End.Add(grace))
	}
	return deadline
}

// Awake returns the time from since to now, less the gaps.
func (gaps Gaps) Awake(since, now time.Time) time.Duration {
	awake := now.Sub(since)
	for _, gap := range gaps {
		if overlap := gap.End.Sub(Latest(gap.Start, since)); overlap > 0 {
			awake -= overlap
		}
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
