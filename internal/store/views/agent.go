package views

import (
	"context"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// AgentPast is what is stored of one agent, apart from its health.
type AgentPast struct {
	Now            time.Time         `json:"now" doc:"The store's time."`
	Name           string            `json:"name"`
	Mode           fleet.Mode        `json:"mode"`
	Role           fleet.Role        `json:"role"`
	HeldTasks      []fleet.Task      `json:"held_tasks" doc:"The longest held first."`
	LatestTurns    []activity.Ended  `json:"latest_turns" doc:"Those that have ended, oldest first."`
	LatestFailures []records.Failure `json:"latest_failures" doc:"The attempts that it ended with an error, oldest first."`
	LastExit       string            `json:"last_exit,omitempty" doc:"How one of its processes last ended."`
	LastExitAt     time.Time         `json:"last_exit_at,omitzero"`
	States         []Stretch         `json:"states" doc:"Over the last week, as the monitors found them, oldest first."`
}

// Stretch is a time that an agent spent in one state.
type Stretch struct {
	State string    `json:"state" doc:"A state, or degraded, paused, retired, or unwatched while no monitor looked."`
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
}

const unwatched = "unwatched"

// Agent reads one agent's past.
func (r Reader) Agent(ctx context.Context, name string) (AgentPast, error) {
	if err := limits.AgentName(name); err != nil {
		return AgentPast{}, err
	}
	var agent records.Agent
	var role records.Role
	var watch records.Watch
	var held []records.Task
	holds := []driver.Cond{driver.Is(driver.Status, driver.InProgress), driver.Is(driver.ClaimedBy, name)}
	view, err := r.store.Read(ctx, records.One(&agent, name), records.One(&role, name), records.One(&watch, records.WatchKey),
		glance(&held, driver.Select{Where: holds}))
	if err != nil {
		return AgentPast{}, err
	}
	if !agent.Exists() {
		return AgentPast{}, records.NoSuchAgent(name)
	}
	return AgentPast{
		Now: view.Now, Name: name, Mode: agent.Mode(), Role: role.Current(),
		HeldTasks:   shown(held, shownHeld, func(a, b records.Task) int { return a.ClaimedAt.Compare(b.ClaimedAt) }),
		LatestTurns: append([]activity.Ended{}, agent.LatestTurns...), LastExit: agent.ExitDetail, LastExitAt: agent.ExitAt,
		LatestFailures: append([]records.Failure{}, agent.LatestFailures...),
		States:         stretches(agent.StateHistory(), watch.Blind(view.Now, view.Policy), view.Now),
	}, nil
}

// stretches lays the times in which no monitor looked over the states of the last week.
func stretches(history []records.StateChange, blind records.Gaps, now time.Time) []Stretch {
	all := []Stretch{}
	add := func(state string, from, to time.Time) {
		from = records.Latest(from, now.Add(-records.StateHistorySpan))
		switch last := len(all) - 1; {
		case !to.After(from):
		case last >= 0 && all[last].State == state:
			all[last].To = to
		default:
			all = append(all, Stretch{state, from, to})
		}
	}
	for i, change := range history {
		from, end := change.From, now
		if i+1 < len(history) {
			end = history[i+1].From
		}
		for _, gap := range blind {
			// Before the gaps that are remembered, only trouble is certain.
			if gap.End.After(from) && gap.Start.Before(end) && (!gap.Start.IsZero() || change.Calm()) {
				add(change.State, from, gap.Start)
				resumed := slices.MinFunc([]time.Time{gap.End, end}, time.Time.Compare)
				add(unwatched, records.Latest(from, gap.Start), resumed)
				from = resumed
			}
		}
		add(change.State, from, end)
	}
	return all
}
