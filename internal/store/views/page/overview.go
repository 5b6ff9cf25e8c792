// Package page joins a check with the other views, into what one page or one command shows.
package page

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/plan"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// What an overview holds at most.
const (
	shownEvents   = 20
	shownProblems = 500
	shownQueues   = 1000
	shownDetail   = 1 << 10
)

// Overview is the fleet at a glance.
type Overview struct {
	Store  string          `json:"store"`
	Report failover.Report `json:"report" doc:"With the agents that were asked for, worst first."`
	Groups map[string]int  `json:"groups" doc:"How many of all the agents are in each group."`
	Agents int             `json:"agents" doc:"How many there are."`
	views.Standing
	Waiting int           `json:"waiting" doc:"How many tasks are pending."`
	Unheard []string      `json:"unheard" doc:"The queues in which tasks wait that nobody will take."`
	Stopped int           `json:"stopped" doc:"How many agents an operator has stopped."`
	Events  []fleet.Event `json:"events" doc:"The latest, oldest first."`
	Omitted Omitted       `json:"omitted"`
}

// Omitted counts what the bounds left out.
type Omitted struct {
	Agents    int `json:"agents" doc:"Of those that match."`
	HeldTasks int `json:"held_tasks"`
	Problems  int `json:"problems"`
	Queues    int `json:"queues"`
}

// ReadOverview returns the overview with every agent. [Overview.Narrow] makes it small.
func ReadOverview(ctx context.Context, db *fleet.DB) (Overview, error) {
	report, err := check(ctx, db)
	if err != nil {
		return Overview{}, err
	}
	o := Overview{Store: db.String(), Report: report, Agents: len(report.Agents), Groups: countGroups(report.Agents)}
	slices.SortStableFunc(report.Agents, worstFirst)
	reader := views.Of(storeio.From(db))
	if o.Standing, err = reader.Standing(ctx, report.Problems); err != nil {
		return Overview{}, err
	}
	events, err := reader.Events(ctx, views.EventFilter{Limit: shownEvents}, "")
	o.Events, o.Unheard = events.Items, unheard(report.Agents, o.Queues, storeio.From(db).Policy().Policy)
	for i := range report.Agents {
		if report.Agents[i].Stopped {
			o.Stopped++
		}
	}
	o.trim()
	return o, err
}

// check takes a fleet with no agents as an answer, and brings the problems' durations up to date.
// Among problems of one severity it puts those of single tasks last, since there can be any number of them.
func check(ctx context.Context, db *fleet.DB, agents ...string) (failover.Report, error) {
	report, err := failover.Check(ctx, db, failover.CheckOptions{Agents: agents})
	if errors.Is(err, failover.ErrNoAgents) {
		return report, nil
	}
	unable := err
	var now plan.Snapshot
	if len(report.Problems) > 0 {
		if now.View, err = storeio.From(db).Read(ctx, now.Parts()...); err != nil {
			return report, err
		}
		plan.Pass(&now) // and nothing is committed
	}
	for i, p := range report.Problems {
		report.Problems[i].Detail = cmp.Or(now.Details[records.ProblemKey(p.Code, p.Subject)], p.Detail)
		if p.Agent == "" && p.Task == "" { // an earlier release opened it
			report.Problems[i].Agent, report.Problems[i].Task = records.AgentOrTask(p.Code, p.Subject)
		}
	}
	slices.SortStableFunc(report.Problems, func(a, b fleet.Problem) int {
		return cmp.Or(
			first(a.Severity.AtLeast(b.Severity), b.Severity.AtLeast(a.Severity)), first(a.Task == "", b.Task == ""))
	})
	return report, unable
}

// first orders two things by which of them has a quality.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// unheard lists the queues whose agents are all out of the fleet, not active, or braked. Any other fault shows in their states.
func unheard(agents []failover.AgentReport, queues map[string]int, p *policy.Policy) []string {
	const most = 20
	heard := map[string]bool{}
	for _, a := range agents {
		if a.Mode == fleet.Active && a.Brake == "" {
			heard[a.Name], heard[limits.Pool] = true, heard[limits.Pool] || !p.Agents[a.Name].SkipsPool
		}
	}
	served := maps.Clone(heard)
	for _, a := range agents {
		served[a.Name] = heard[a.Name] || heard[a.ServedBy]
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(queues)), func(queue string) bool { return served[queue] })
	return append([]string{}, names[:min(len(names), most)]...)
}

func (o *Overview) trim() {
	o.Omitted.HeldTasks = o.Held - len(o.HeldTasks)
	o.Omitted.Problems = max(len(o.Report.Problems)-shownProblems, 0)
	o.Report.Problems = o.Report.Problems[:min(len(o.Report.Problems), shownProblems)]
	for i, problem := range o.Report.Problems {
		o.Report.Problems[i].Detail = limits.Ends(problem.Detail, shownDetail)
	}
	for i, event := range o.Events {
		o.Events[i].Detail = limits.Ends(event.Detail, shownDetail)
	}
	deepestFirst := func(a, b string) int { return cmp.Or(o.Queues[b]-o.Queues[a], cmp.Compare(a, b)) }
	for i, queue := range slices.SortedFunc(maps.Keys(o.Queues), deepestFirst) {
		o.Waiting += o.Queues[queue]
		if i >= shownQueues {
			delete(o.Queues, queue)
			o.Omitted.Queues++
		}
	}
}
