package page

import (
	"context"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// AgentStory is all that is known of one agent.
type AgentStory struct {
	views.AgentPast
	Report   *failover.AgentReport `json:"report,omitempty" doc:"A retired agent has none."`
	Problems []fleet.Problem       `json:"problems" doc:"Its own, and its tasks'."`
	Day      failover.AgentStats   `json:"day"`
	Week     failover.AgentStats   `json:"week"`
	Events   []fleet.Event         `json:"events" doc:"The latest, oldest first."`
}

// ReadAgent tells an agent's story.
func ReadAgent(ctx context.Context, db *fleet.DB, name string) (story AgentStory, err error) {
	reader := views.Of(storeio.From(db))
	if story.AgentPast, err = reader.Agent(ctx, name); err != nil {
		return story, err
	}
	report, err := check(ctx, db, name)
	if err != nil {
		return story, err
	}
	if len(report.Agents) > 0 {
		story.Report = &report.Agents[0]
	}
	story.Problems = slices.DeleteFunc(report.Problems, func(p fleet.Problem) bool { return p.Agent != name })
	story.Problems = story.Problems[:min(len(story.Problems), shownProblems)]

	if story.Week, err = statsOf(ctx, reader, name, records.StateHistorySpan); err != nil {
		return story, err
	}
	if story.Day, err = statsOf(ctx, reader, name, 24*time.Hour); err != nil {
		return story, err
	}
	events, err := reader.Events(ctx, views.EventFilter{Agent: name, Limit: shownEvents}, "")
	story.Events = events.Items
	return story, err
}

func statsOf(ctx context.Context, reader views.Reader, agent string, period time.Duration) (failover.AgentStats, error) {
	found, err := reader.Stats(ctx, period, agent)
	if len(found) > 0 {
		return failover.AgentStats(found[0]), err
	}
	return failover.AgentStats{Agent: agent}, err
}
