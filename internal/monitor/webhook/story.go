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

// storyLength is how soon trouble has to come back to be the same trouble.
// It is longer than the longest pause of Kubernetes between restarts.
const storyLength = 10 * time.Minute

// story returns the story under a key, if it is still going on at a time.
func (n *news) story(key string, at time.Time) (records.Story, bool) {
	story, found := n.stories[key]
	if !found || at.Sub(story.At).Abs() >= storyLength {
		return records.Story{}, false
	}
	return story, true
}

// tellsEnd notes that a problem has gone, and reports whether to say so now. One that is likely to come back stays open.
func (n *news) tellsEnd(key string, e fleet.Event) bool {
	story, _ := n.story(key, e.At)
	story.At = e.At
	n.stories[key] = story
	return story.Repeats == 0 && !n.followsFlapping(e)
}

// followsFlapping reports whether a problem can be the doing of an agent that keeps failing: its own, or the fleet's degradation.
func (n *news) followsFlapping(e fleet.Event) bool {
	flaps := func(key string) bool {
		story, _ := n.story(key, e.At)
		return story.Repeats > 0
	}
	if e.Code != fleet.CodeFleetDegraded {
		agent, _ := records.AgentOrTask(e.Code, e.Subject)
		return flaps(records.ProblemKey(fleet.CodeAgentDead, agent)) || flaps(records.ProblemKey(fleet.CodeAgentStuck, agent))
	}
	for key := range n.stories {
		if strings.HasPrefix(key, "AGENT_") && flaps(key) {
			return true
		}
	}
	return false
}

// tellsOpen notes that a problem is open, and reports whether that is news: of one that comes and goes,
// only the first return is, and a graver state.
func (n *news) tellsOpen(key string, e *fleet.Event) bool {
	story, lately := n.story(key, e.At)
	told, known := n.told[key]
	if !lately {
		delete(n.stories, key)
		return true
	}
	if !known || e.Change == fleet.Opened {
		n.stories[key] = records.Story{At: e.At, Repeats: story.Repeats + 1}
	}
	if !known {
		e.Detail = fmt.Sprintf("it is back, and now counts as open until it has been gone for %s: %s",
			human.Duration(storyLength), e.Detail)
	}
	return !known || !told.AtLeast(e.Severity)
}

// tellsAction reports whether an action is news. What is done at each of an agent's failures is told once, and then summed up.
func (n *news) tellsAction(e fleet.Event) bool {
	perFailure := []fleet.Code{fleet.CodeTaskOrphan, fleet.CodeTaskStuck, fleet.CodeRestarted, fleet.CodeTurnAborted}
	if e.Agent == "" || !slices.Contains(perFailure, e.Code) {
		return true
	}
	key := string(fleet.Action) + "/" + records.ProblemKey(e.Code, e.Agent)
	story, lately := n.story(key, e.At)
	inThisMessage := slices.ContainsFunc(n.events, func(sent fleet.Event) bool {
		return sent.Code == e.Code && sent.Agent == e.Agent
	})
	switch {
	case inThisMessage:
		return true
	case !lately && n.stories[key].Held == nil:
		n.stories[key] = records.Story{At: e.At}
		return true
	case !lately:
		story = n.stories[key] // its summary is due, and takes this one in
	}
	n.stories[key] = records.Story{At: story.At, Repeats: story.Repeats + 1, Held: &e}
	return false
}

// endStories forgets those that are over, and sums up the actions that were held back.
func (n *news) endStories(now time.Time, mutes []records.Mute) {
	for _, key := range slices.Sorted(maps.Keys(n.stories)) {
		if _, lately := n.story(key, now); lately || len(n.events) >= maxEvents {
			continue
		}
		story := n.stories[key]
		delete(n.stories, key)
		if story.Held != nil && !muted(mutes, *story.Held, now) {
			last := *story.Held
			last.Detail = fmt.Sprintf("%d more for %s since it was last told; the last: %s",
				story.Repeats, last.Agent, last.Detail)
			n.events, n.stories[key] = append(n.events, last), records.Story{At: now}
		}
	}
}
