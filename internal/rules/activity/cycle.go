package activity

import (
	"slices"
	"time"
)

// longestCycle is how many tool calls a cycle can have.
const longestCycle = 4

// cycles finds repeats in a turn's finished tool calls.
type cycles struct {
	recent []call               // the last few, newest first
	runs   [longestCycle]repeat // by the cycle's length, less one
}

// repeat is a run of calls that each equal the call one cycle before.
type repeat struct {
	calls int
	since time.Time
	// The same, since a cycle was last slow enough to be polling.
	quickCalls int
	quickSince time.Time
}

// begin takes a tool call that has begun, and reports whether it is new whatever its result will be.
func (c *cycles) begin(next call) (isNew bool) {
	isNew = !slices.ContainsFunc(c.recent, next.asksTheSame)
	if isNew {
		c.runs = [longestCycle]repeat{}
	}
	return isNew
}

// finish takes a tool call that has its result, and reports whether it is new.
func (c *cycles) finish(next call, poll time.Duration) (isNew bool) {
	isNew = true
	took := next.ended.Sub(next.began)
	for i, before := range c.recent {
		run := &c.runs[i]
		if next.asksTheSame(before) && next.result == before.result {
			isNew = false
			run.extend(next.began, took >= poll)
		} else {
			*run = repeat{}
		}
		took += before.ended.Sub(before.began)
	}
	c.recent = slices.Insert(c.recent[:min(len(c.recent), longestCycle-1)], 0, next)
	return isNew
}

func (r *repeat) extend(at time.Time, slow bool) {
	if r.calls == 0 {
		r.since = at
	}
	if r.quickCalls == 0 {
		r.quickSince = at
	}
	r.calls++
	r.quickCalls++
	if slow {
		r.quickCalls = 0
	}
}

// longest returns the run that explains the most calls, and the length of its cycle.
func (c *cycles) longest() (run repeat, length int) {
	length = 1
	for i, other := range c.runs {
		if other.calls > run.calls {
			run, length = other, i+1
		}
	}
	return run, length
}

// repeats counts the quick cycles, and says how long they went on.
func (c *cycles) repeats() (count int, lasted time.Duration) {
	run, length := c.longest()
	if run.quickCalls < length {
		return 0, 0
	}
	return run.quickCalls / length, c.recent[0].ended.Sub(run.quickSince)
}

// polling reports whether the last cycle was a slow repeat, and since when it has repeated.
func (c *cycles) polling() (since time.Time, polls bool) {
	run, length := c.longest()
	return run.since, run.calls >= length && run.quickCalls == 0
}
