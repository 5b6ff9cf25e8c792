// Package rollup sums up what agents have done and spent, by agent, model and hour. It is pure.
package rollup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/spend"
)

// Row is what one agent did in one stretch of time. Its usage is in a row for each Model.
// A row with a Task is apart from all sums: it has what one of its dearest tasks had cost by then.
type Row struct {
	Agent, Model, Task string
	At                 time.Time // the latest that anything was counted
	Counts
	Lengths Lengths
}

// Counts are the things that are added up.
type Counts struct {
	spend.Spent
	Cached, CacheWrite, Output int64 // of the tokens; the rest are input
	UnpricedTokens             int64

	Turns, TurnErrors, Aborts int64
	Crashes, Restarts, Deaths int64
	BudgetsSpent              int64

	Completed, Failures, Timeouts int64 // attempts
}

// columns lists the counts in their stored order. Add to its end.
func (c *Counts) columns() [17]*int64 {
	return [...]*int64{
		&c.Tokens, (*int64)(&c.Cost), &c.Cached, &c.CacheWrite, &c.Output, (*int64)(&c.Unpriced), &c.UnpricedTokens,
		&c.Turns, &c.TurnErrors, &c.Completed, &c.Failures, &c.Timeouts,
		&c.Aborts, &c.Crashes, &c.Restarts, &c.Deaths, &c.BudgetsSpent,
	}
}

// Add adds more to the counts.
func (c *Counts) Add(more Counts) {
	others := more.columns()
	for i, count := range c.columns() {
		*count = spend.Sum(*count, *others[i])
	}
}

// Lengths has how long attempts took, as texts of milliseconds and how many took that long, like "1200:3 1300:1".
// They are parsed only when they are asked for, since that is most of the cost of a row.
type Lengths []string

// LengthOf returns the length of one attempt.
func LengthOf(d time.Duration) Lengths {
	return Lengths{fmt.Sprint(max(d, 0).Round(time.Millisecond).Milliseconds(), ":1")}
}

// Bin is a length in milliseconds, and how many attempts took it.
type Bin struct{ Length, Count int64 }

// Bins lists the lengths, shortest first.
func (l Lengths) Bins() []Bin {
	counts := map[int64]int64{}
	for _, text := range l {
		for pair := range strings.SplitSeq(text, " ") {
			before, after, _ := strings.Cut(pair, ":")
			length, lengthErr := strconv.ParseInt(before, 10, 64)
			if count, err := strconv.ParseInt(after, 10, 64); cmp.Or(lengthErr, err) == nil {
				counts[length] += count
			}
		}
	}
	bins := make([]Bin, 0, len(counts))
	for _, length := range slices.Sorted(maps.Keys(counts)) {
		bins = append(bins, Bin{length, counts[length]})
	}
	return bins
}

// text keeps two digits of each length, so that a row has few of them, and the longest as it is.
func (l Lengths) text() string {
	if len(l) == 0 {
		return ""
	}
	var kept []Bin
	bins := l.Bins()
	for i, bin := range bins {
		if longest := bins[len(bins)-1].Length; i < len(bins)-1 {
			bin.Length = min(twoDigits(bin.Length), longest)
		}
		if last := len(kept) - 1; last >= 0 && kept[last].Length == bin.Length {
			kept[last].Count += bin.Count
		} else {
			kept = append(kept, bin)
		}
	}
	var text []byte
	for _, bin := range kept {
		text = fmt.Appendf(text, "%d:%d ", bin.Length, bin.Count)
	}
	return strings.TrimSpace(string(text))
}

func twoDigits(length int64) int64 {
	unit := int64(1)
	for length/unit >= 100 {
		unit *= 10
	}
	return (length + unit/2) / unit * unit
}
