package records

import (
	"cmp"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// LedgerKey is the key of the one Ledger.
const LedgerKey = "tallies"

// A tally takes attempts until it has this many, or spans this long, which lets it be pruned.
const (
	tallySize = 5000
	tallySpan = 24 * time.Hour
)

// Ledger lists the tallies, which have every attempt that ended from From and before Through,
// as far as the retention has left them. They spare statistics a read of each task.
type Ledger struct {
	stored
	Key     string
	From    time.Time `stored:"from,omitzero"`
	Through time.Time `stored:"until,omitzero"`
	Spans   []Span    `stored:"spans,omitzero"` // oldest first; only the last still grows
}

func (l *Ledger) identity() (driver.Kind, *string) { return driver.Meta, &l.Key }

// Covers reports whether the tallies reach back to a time.
func (l *Ledger) Covers(start time.Time) bool { return l.Exists() && !l.From.After(start) }

// Untallied returns from when a period's attempts have to be read from their tasks.
func (l *Ledger) Untallied(start time.Time) time.Time {
	if l.Covers(start) {
		return l.Through
	}
	return start
}

// Listed leaves out the samples that were tallied after the ledger was read.
func (l *Ledger) Listed(samples []Sample) []Sample {
	return slices.DeleteFunc(samples, func(s Sample) bool { return s.End >= l.Through.UnixMilli() })
}

// OpenSpan returns the span that still grows, or an empty one.
func (l *Ledger) OpenSpan() Span {
	if len(l.Spans) == 0 {
		return Span{}
	}
	return l.Spans[len(l.Spans)-1]
}

// Span says when one tally's attempts ended. The json tags are the stored format.
type Span struct {
	ID    string    `json:"id"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// SamplesKey is the key of the Tally that has the span's samples.
func (s Span) SamplesKey() string { return "tally/" + s.ID + "/samples" }

// SumsKey is the key of the Tally that has its sums, which are much smaller.
func (s Span) SumsKey() string { return "tally/" + s.ID + "/sums" }

// Tally has either the samples or the sums of a Span.
type Tally struct {
	stored
	Key    string
	Packed map[string][][3]int64 `stored:"samples,omitzero"` // by agent: the end, the length and the result
	Sums   Sums                  `stored:"sums,omitzero"`
}

func (t *Tally) identity() (driver.Kind, *string) { return driver.Meta, &t.Key }

// Samples returns the samples, in no order.
func (t *Tally) Samples() (samples []Sample) {
	for agent, packed := range t.Packed {
		for _, p := range packed {
			samples = append(samples, Sample{agent, p[0], p[1], result(p[2])})
		}
	}
	return samples
}

// AddTallies adds the samples that ended from l.Untallied(start) and before through. open are those of the
// open span. A ledger that does not reach back to start is replaced.
func (tx *Tx) AddTallies(l *Ledger, open, fresh []Sample, start, through time.Time) {
	l.Spans = slices.Clone(l.Spans)
	if !l.Covers(start) {
		tx.dropTallies(l, func(Span) bool { return true })
		l.From, open = start, nil
	}
	id := random.ID()
	if len(open) > 0 {
		id, l.Spans = l.OpenSpan().ID, l.Spans[:len(l.Spans)-1]
	}
	samples := slices.Concat(open, fresh)
	slices.SortFunc(samples, func(a, b Sample) int { return cmp.Compare(a.End, b.End) })
	for ; len(samples) > 0; id = random.ID() {
		size := min(tallySize, len(samples))
		for size > max(len(open), 1) && samples[size-1].End-samples[0].End > tallySpan.Milliseconds() {
			size--
		}
		l.Spans = append(l.Spans, tx.putTally(id, samples[:size]))
		samples, open = samples[size:], nil
	}
	l.Through = through.UTC()
	tx.Save(l, &l.From, &l.Through, &l.Spans)
}

func (tx *Tx) putTally(id string, samples []Sample) Span {
	span := Span{id, time.UnixMilli(samples[0].End).UTC(), time.UnixMilli(samples[len(samples)-1].End).UTC()}
	packed, sums := map[string][][3]int64{}, Sums{}
	for _, s := range samples {
		packed[s.Agent] = append(packed[s.Agent], [3]int64{s.End, s.Length, int64(s.result)})
		sums.add(s, roughly(s.Length))
	}
	for _, sum := range sums {
		sum.Sort()
	}
	tx.Put(&Tally{Key: span.SamplesKey(), Packed: packed})
	tx.Put(&Tally{Key: span.SumsKey(), Sums: sums})
	return span
}

// PruneTallies drops the tallies whose attempts all ended before a time.
func (tx *Tx) PruneTallies(l *Ledger, before time.Time) {
	tx.dropTallies(l, func(s Span) bool { return s.Last.Before(before) })
	tx.Save(l)
}

func (tx *Tx) dropTallies(l *Ledger, drop func(Span) bool) {
	var kept []Span
	for _, span := range l.Spans {
		if drop(span) {
			tx.change(driver.Meta, span.SamplesKey()).Delete = true
			tx.change(driver.Meta, span.SumsKey()).Delete = true
		} else {
			kept = append(kept, span)
		}
	}
	l.Spans = kept
}
