package webhook

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// maxEvents is how many events one message has at most.
const maxEvents = 200

// backlog is one read of what a receiver may have to be told.
type backlog struct {
	now time.Time
	// problems were read before events, which therefore have the last word.
	problems []records.Problem
	events   []records.Event // up to maxEvents after the cursor, in order
	mutes    []records.Mute
}

// muted reports whether an event's subject is muted at a time, or the agent that it concerns.
func muted(mutes []records.Mute, e fleet.Event, at time.Time) bool {
	return slices.ContainsFunc(mutes, func(m records.Mute) bool { return m.Covers(e.Subject, at) || m.Covers(e.Agent, at) })
}

// news is the events to send, and the problems that the receiver then knows as open.
type news struct {
	own     string // the key of the receiver's own failure, which is over by the time that it could hear of it
	least   fleet.Severity
	pages   bool // an action never resolves, so only a critical one is sent
	events  []fleet.Event
	told    map[string]fleet.Severity
	stories map[string]records.Story
}

// newsFor chooses what to send to a receiver.
func (b *backlog) newsFor(r *records.Receiver, least fleet.Severity, pages bool) news {
	n := news{
		own: failingKey(r.Key), least: least, pages: pages,
		told: map[string]fleet.Severity{}, stories: map[string]records.Story{},
	}
	maps.Copy(n.told, r.Told)
	maps.Copy(n.stories, r.Stories)
	open := map[string]fleet.Event{}
	for _, p := range b.problems {
		open[records.ProblemKey(p.Code, p.Subject)] = fleet.Event{
			At: records.Latest(p.Since, p.SeenAt), Code: p.Code, Severity: p.Severity, Subject: p.Subject,
			Change: fleet.Changed, Detail: p.Detail, Agent: p.Agent, Task: p.Task,
		}
	}
	for _, e := range b.events {
		n.offer(e.Event, muted(b.mutes, e.Event, e.At))
		switch key := records.ProblemKey(e.Code, e.Subject); e.Change {
		case fleet.Opened, fleet.Changed:
			open[key] = e.Event
		case fleet.Resolved:
			delete(open, key)
		}
	}
	if len(b.events) < maxEvents { // only at the log's end is open the whole truth
		b.catchUp(&n, open)
		n.endStories(b.now, b.mutes)
	}
	return n
}

// catchUp adds what no event will: problems from before the receiver's time or
// during a mute, and the ends of those that came and went or whose events have been pruned.
func (b *backlog) catchUp(n *news, open map[string]fleet.Event) {
	for _, key := range slices.Sorted(maps.Keys(open)) {
		if e := open[key]; n.told[key] != e.Severity && len(n.events) < maxEvents {
			e.Seq, e.Change = 0, fleet.Changed
			n.offer(e, muted(b.mutes, e, b.now))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(n.told)) {
		_, still := open[key]
		if _, lately := n.story(key, b.now); still || lately || len(n.events) >= maxEvents {
			continue
		}
		code, subject, _ := strings.Cut(key, "/")
		end := fleet.Event{At: b.now, Code: fleet.Code(code), Severity: n.told[key], Subject: subject, Change: fleet.Resolved}
		end.Agent, end.Task = records.AgentOrTask(end.Code, subject)
		end.Detail = "it is no longer open"
		if repeats := n.stories[key].Repeats; repeats > 0 {
			end.Detail = fmt.Sprintf("it came %d times, and has now been gone for %s", repeats+1, human.Duration(storyLength))
		}
		delete(n.told, key)
		n.events = append(n.events, end)
	}
}

// offer sends an event or passes over it. A receiver sees a problem open before
// it changes, and sees it resolve if and only if it saw it open.
func (n *news) offer(e fleet.Event, muted bool) {
	key := records.ProblemKey(e.Code, e.Subject)
	_, known := n.told[key]
	switch e.Change {
	case fleet.Resolved:
		if !known || !n.tellsEnd(key, e) {
			return
		}
		delete(n.told, key)
	case fleet.Opened, fleet.Changed:
		if muted || key == n.own || !known && !e.Severity.AtLeast(n.least) || !n.tellsOpen(key, &e) {
			return
		}
		n.told[key], e.Change = e.Severity, fleet.Changed
		if !known {
			e.Change = fleet.Opened
		}
	default:
		if muted || !e.Severity.AtLeast(n.least) || n.pages && e.Severity != fleet.Critical || !n.tellsAction(e) {
			return
		}
	}
	n.events = append(n.events, e)
}

// settleTime is how long a silence ends a cause: a sidecar reports a crash at once, and the monitor at its next pass.
func settleTime(interval time.Duration) time.Duration {
	return min(max(interval, time.Second), 5*time.Second) + 2*time.Second
}

// settling reports whether more of the same cause may be on its way. A steady stream is not held up for ever.
func (n *news) settling(now time.Time, settle time.Duration) bool {
	const maxSettles = 3
	recent := false
	for _, e := range n.events {
		switch age := now.Sub(e.At).Abs(); { // a store's clock can step back
		case e.Seq == 0 && e.Change == fleet.Resolved: // stamped now at every look
		case e.Seq != 0 && age >= maxSettles*settle:
			return false
		case age < settle:
			recent = true
		}
	}
	return recent
}
