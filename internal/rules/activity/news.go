package activity

import (
	"cmp"
	"slices"
	"time"
)

// The bounds of an AgentNews.
const (
	MaxLatest = 10 // ended turns, also on an agent's record
	maxNews   = 32 // in each of its other lists
)

// News is what has happened in a Tracker that its open turns do not show.
type News struct {
	Agents map[string]*AgentNews
	Left   []Left
	// Forgotten counts the turns for which there was no room.
	Forgotten int
}

// AgentNews is one agent's News.
type AgentNews struct {
	AliveAt       time.Time
	Turns, Errors int64
	Latest        []Ended
	Aborts        []Abort
	Nudges        []Nudge
	// Succeeded means that a turn has ended well, which ends the agent's streaks. The two lists are what came after it.
	Succeeded  bool
	Failures   Streak
	LoopAborts []LoopAbort
	// Refusals are those that call for a cooldown. Both lists have each model once.
	Refusals  []Refusal
	Successes []Success
}

// Refusal is a vendor's no.
type Refusal struct {
	At            time.Time
	Reason, Model string
	RetryAfter    time.Duration
}

// Success is a model call that was answered.
type Success struct {
	Model   string
	BeganAt time.Time
}

// Left is a turn that has ended while it served a claim.
type Left struct {
	Serving
	// Gone says why it vanished without a word, if it did. Nobody will then end the claim.
	Gone            string
	Aborted, Looped bool
}

// TakeNews returns the news, and starts afresh.
func (t *Tracker) TakeNews() News {
	news := t.news
	t.news = News{}
	return news
}

// HasNews reports whether there is any, and whether some of it changes who may work on what.
func (t *Tracker) HasNews() (some, urgent bool) {
	urgent = slices.ContainsFunc(t.news.Left, func(left Left) bool { return left.Gone != "" })
	for _, news := range t.news.Agents {
		urgent = urgent || len(news.Refusals)+len(news.Aborts) > 0
	}
	return urgent || len(t.news.Agents) > 0, urgent
}

func (t *Tracker) newsOf(agent string) *AgentNews {
	if t.news.Agents == nil {
		t.news.Agents = map[string]*AgentNews{}
	}
	if t.news.Agents[agent] == nil {
		t.news.Agents[agent] = &AgentNews{}
	}
	return t.news.Agents[agent]
}

func (n *AgentNews) alive(at time.Time) { n.AliveAt = latest(n.AliveAt, at) }

func (n *AgentNews) ended(turn Ended) {
	n.Turns++
	if turn.Outcome == OutcomeError || turn.Outcome == OutcomeLost {
		n.Errors++
	}
	n.Latest = KeepLatest(append(n.Latest, turn))
}

func (n *AgentNews) refused(r Refusal) {
	n.Refusals = slices.DeleteFunc(n.Refusals, func(other Refusal) bool { return other.Model == r.Model })
	n.Refusals = appendLatest(n.Refusals, maxNews, r)
}

func (n *AgentNews) succeeded(model string, beganAt time.Time) {
	if i := slices.IndexFunc(n.Successes, func(s Success) bool { return s.Model == model }); i >= 0 {
		n.Successes[i].BeganAt = latest(n.Successes[i].BeganAt, beganAt)
		return
	}
	n.Successes = appendLatest(n.Successes, maxNews, Success{model, beganAt})
}

// CutShort makes news of those of an instance's stored turns that are an agent's, when the instance has exited.
func CutShort(stored []Turn, agent string, at time.Time, outcome, why string) (news AgentNews) {
	for _, turn := range stored {
		if turn.Agent == agent {
			news.ended(Ended{
				ID: turn.ID, Task: turn.Task, StartedAt: turn.StartedAt, EndedAt: at,
				Outcome: outcome, Error: cmp.Or(turn.Aborted, why),
				PID: turn.PID, Tools: turn.Tools, Tokens: turn.Used.Tokens(), CostUSD: turn.Used.CostUSD,
			})
		}
	}
	return news
}
