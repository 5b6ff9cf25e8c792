package records

import (
	"encoding/json"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/rules/rollup"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Rollup has rows of statistics.
//
// A count starts on its agent's record, so that a transition stores it with no further read, and exactly once.
// The agent's first count of a later hour moves it to a loose Rollup. Monitors add those, and the attempts
// that tasks show, to one Rollup for each hour and one for each day. So a long period is read in few records.
type Rollup struct {
	stored
	Key  string
	Span Span        `stored:"span"`
	From time.Time   `stored:"from"`
	Rows rollup.Text `stored:"rows,omitzero"`
}

func (r *Rollup) identity() (driver.Kind, *string) { return driver.Rollup, &r.Key }

// Span is the time that a Rollup covers.
type Span string

// The spans.
const (
	Loose  Span = "loose"
	Hourly Span = "hour"
	Daily  Span = "day"
)

// Length returns the time within which a Rollup's rows are added together.
func (s Span) Length() time.Duration {
	if s == Daily {
		return 24 * time.Hour
	}
	return time.Hour
}

// RollupOf returns the empty Rollup of the hour or day that has a time.
func RollupOf(span Span, at time.Time) Rollup {
	from := at.UTC().Truncate(span.Length())
	return Rollup{Key: string(span) + "/" + strconv.FormatInt(from.Unix(), 10), Span: span, From: from}
}

// RollupsOf reads the Rollups of a span that start from one time and before another.
func RollupsOf(into *[]Rollup, span Span, from, before time.Time) Part {
	return Where(into, driver.Is(driver.Span, string(span)), driver.Cond{Field: driver.From, Op: driver.AtLeast, Value: from},
		driver.Cond{Field: driver.From, Op: driver.AtMost, Value: before.Add(-time.Nanosecond)})
}

// LooseRollups reads those that no monitor has added to an hour yet: with a limit of 0, all.
func LooseRollups(into *[]Rollup, limit int) Part {
	return Some(into, driver.Select{Limit: limit, Where: []driver.Cond{
		driver.Is(driver.Span, string(Loose)), {Field: driver.From, Op: driver.Present},
	}})
}

// RollupsKeptFor returns how long Rollups are kept: always for a whole month.
func (v View) RollupsKeptFor() time.Duration { return max(v.Policy.Retention, 32*24*time.Hour) }

// ExpiredRollups reads, to delete them, the Rollups and Receipts that have been kept for long enough.
func (v View) ExpiredRollups(into *[]Rollup, limit int) Part {
	return Some(into, driver.Select{Limit: limit, Omit: []string{"rows"}, Where: []driver.Cond{
		{Field: driver.Span, Op: driver.OneOf, Value: []string{string(Hourly), string(Daily), string(receipts)}},
		{Field: driver.From, Op: driver.AtMost, Value: v.Now.Add(-v.RollupsKeptFor() - Daily.Length())},
	}})
}

// RolledKey is the key of the one Rolled.
const RolledKey = "rolled"

// Rolled says how far the Rollups of hours and days have got.
type Rolled struct {
	stored
	Key string
	// Until is the time before which they have every attempt that ended.
	Until time.Time `stored:"until,omitzero"`
	// Revision changes whenever rows move into them, so that a reader can tell that it has seen each row once.
	Revision string `stored:"revision,omitzero"`
}

func (r *Rolled) identity() (driver.Kind, *string) { return driver.Meta, &r.Key }

// RollUp adds rows to their hours and days, of which found has those that exist. The caller deletes where the rows were.
func (tx *Tx) RollUp(rolled *Rolled, rows []rollup.Row, found []Rollup) {
	targets, sheets := map[string]*Rollup{}, map[string]*rollup.Sheet{}
	for i := range found {
		targets[found[i].Key] = &found[i]
	}
	var keys []string
	for _, row := range rows {
		for _, span := range []Span{Hourly, Daily} {
			empty := RollupOf(span, row.At)
			if targets[empty.Key] == nil {
				targets[empty.Key] = &empty
			}
			if sheets[empty.Key] == nil {
				sheets[empty.Key], keys = &rollup.Sheet{}, append(keys, empty.Key)
				for before := range targets[empty.Key].Rows.Rows() {
					sheets[empty.Key].Add(before)
				}
			}
			sheets[empty.Key].Add(row)
		}
	}
	for _, key := range keys {
		targets[key].Rows = sheets[key].Text()
		tx.Put(targets[key]) // the revision guards it
	}
	rolled.Revision = random.ID()
	tx.Save(rolled)
}

// Counts are what transitions count.
type Counts = rollup.Counts

// Count adds to what an agent has done in this hour. The caller saves the agent.
func (tx *Tx) Count(a *Agent, more Counts) {
	if more != (Counts{}) {
		tx.addRows(a, rollup.Row{At: tx.Now, Counts: more})
	}
}

func (tx *Tx) addRows(a *Agent, more ...rollup.Row) {
	recent, past := rollup.Sheet{Stretch: time.Hour}, rollup.Sheet{Stretch: time.Hour}
	add := func(row rollup.Row) {
		if row.Agent = a.Name; row.At.Before(tx.Now.Truncate(time.Hour)) {
			past.Add(row)
		} else {
			recent.Add(row)
		}
	}
	for row := range a.Counted() {
		add(row)
	}
	for _, row := range more {
		add(row)
	}
	for _, row := range more {
		if row.Task == "" {
			a.Turns, a.TurnErrors, a.Tokens = a.Turns+row.Turns, a.TurnErrors+row.TurnErrors, a.Tokens+row.Tokens
			a.Crashes, a.Restarts = a.Crashes+row.Crashes, a.Restarts+row.Restarts
		}
	}
	a.Recent, a.CountLog = recent.Text(), ""
	if rows := past.Text(); rows != "" {
		tx.Save(&Rollup{Key: random.ID(), Span: Loose, From: tx.Now, Rows: rows})
	}
}

// Counted lists the rows that are still on the agent's record.
func (a *Agent) Counted() iter.Seq[rollup.Row] {
	return func(yield func(rollup.Row) bool) {
		var log [][8]int64 // a start, a length in seconds, and six counts
		if a.CountLog != "" && json.Unmarshal([]byte(a.CountLog), &log) != nil {
			log = nil
		}
		for _, n := range log {
			counts := rollup.Counts{Turns: n[2], TurnErrors: n[3], Crashes: n[5], Restarts: n[6], Deaths: n[7]}
			counts.Tokens, counts.UnpricedTokens = n[4], n[4]
			if !yield(rollup.Row{Agent: a.Name, At: time.Unix(n[0]+n[1], 0).UTC(), Counts: counts}) {
				return
			}
		}
		a.Recent.Rows()(yield)
	}
}

// Row returns the attempt for statistics, unless it was handed back through no fault.
func (a Attempt) Row() (row rollup.Row, counts bool) {
	row = rollup.Row{Agent: a.Agent, At: a.End, Lengths: rollup.LengthOf(a.End.Sub(a.Start))}
	switch a.Outcome {
	case Succeeded:
		row.Completed = 1
	case TimedOut:
		row.Timeouts = 1
	default:
		row.Failures = 1
	}
	return row, a.Outcome != Returned
}

// Summary is what release 3ff812d summed attempts up in. It has nothing that its tasks lack, so monitors delete it.
type Summary struct {
	stored
	Key string
}

func (s *Summary) identity() (driver.Kind, *string) { return driver.Meta, &s.Key }

// Summaries reads them: the samples, the sums, and the list of both.
func Summaries(into *[]Summary, limit int) Part {
	var selects []driver.Select
	texts := []string{"samples", "sums", "spans"}
	for _, text := range texts {
		where := []driver.Cond{{Field: text, Op: driver.Present}}
		selects = append(selects, driver.Select{Kind: driver.Meta, Where: where, Omit: texts, Limit: limit})
	}
	return Part{selects, func(found [][]driver.Record) { *into = decodeAll[Summary](slices.Concat(found...)) }}
}
