package records

import (
	"encoding/json"
	"time"
)

// Counts are the things that are counted for an agent. The json tags are the stored format.
type Counts struct {
	Turns      int64 `json:"turns,omitzero"`
	TurnErrors int64 `json:"errors,omitzero"`
	Tokens     int64 `json:"tokens,omitzero"`
	Crashes    int64 `json:"crashes,omitzero"`
	Restarts   int64 `json:"restarts,omitzero"`
	Deaths     int64 `json:"deaths,omitzero"`
}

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
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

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
	text, _ := json.Marshal(kept) // plain data, which cannot fail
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
	if json.Unmarshal([]byte(a.CountLog), &all) != nil {
		return nil // there is none yet, or it is damaged and starts again
	}
	return all
}
