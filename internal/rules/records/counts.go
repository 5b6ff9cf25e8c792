package records

import (
	"encoding/json"
	"time"
)

// Counts are the things that are counted for an agent.
type Counts struct{ Turns, TurnErrors, Tokens, Crashes, Restarts, Deaths int64 }

func (c *Counts) add(more Counts) {
	c.Turns += more.Turns
	c.TurnErrors += more.TurnErrors
	c.Tokens += more.Tokens
	c.Crashes += more.Crashes
	c.Restarts += more.Restarts
	c.Deaths += more.Deaths
}

// bucket is what was counted from one second to another, both in Unix time.
type bucket struct {
	Counts
	From, To int64
}

// packed is a bucket as it is stored, which is short because every check reads it.
type packed [8]int64

// A bucket spans at most a minute or an eighth of its age, so a period takes in no more than that from
// before its start. A busy week then needs under 100 buckets.
const (
	shortestBucket = 60
	bucketsInAnAge = 8
)

// Count adds to an agent's totals, and to its log of when things happened. The caller saves the agent.
func (tx *Tx) Count(a *Agent, more Counts) {
	if more == (Counts{}) {
		return
	}
	a.Turns += more.Turns
	a.TurnErrors += more.TurnErrors
	a.Tokens += more.Tokens
	a.Crashes += more.Crashes
	a.Restarts += more.Restarts

	now := tx.Now.Unix()
	var kept []bucket
	for _, b := range append(a.buckets(), bucket{more, now, now}) {
		last := len(kept) - 1
		switch {
		case time.Duration(now-b.To)*time.Second > tx.Policy.Retention:
		case last >= 0 && b.To-kept[last].From <= max((now-b.To)/bucketsInAnAge, shortestBucket):
			kept[last].add(b.Counts)
			kept[last].To = max(kept[last].To, b.To)
		default:
			kept = append(kept, b)
		}
	}
	log := make([]packed, len(kept))
	for i, b := range kept {
		log[i] = packed{b.From, b.To - b.From, b.Turns, b.TurnErrors, b.Tokens, b.Crashes, b.Restarts, b.Deaths}
	}
	text, _ := json.Marshal(log) // plain data, which cannot fail
	a.CountLog = string(text)
}

// CountsSince sums up what was counted from a time on.
func (a *Agent) CountsSince(start time.Time) (sum Counts) {
	for _, b := range a.buckets() {
		if b.To >= start.Unix() {
			sum.add(b.Counts)
		}
	}
	return sum
}

func (a *Agent) buckets() (all []bucket) {
	var log []packed
	if json.Unmarshal([]byte(a.CountLog), &log) != nil {
		return nil // there is none yet, or it is damaged and starts again
	}
	for _, p := range log {
		all = append(all, bucket{Counts{p[2], p[3], p[4], p[5], p[6], p[7]}, p[0], p[0] + p[1]})
	}
	return all
}
