package server

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// What an overview holds at most.
const (
	shownHeld     = 200
	shownTasks    = 50 // pending, and failed
	shownEvents   = 100
	shownProblems = 500
	shownQueues   = 1000
	shownText     = 200
	shownDetail   = 1 << 10
)

type overview struct {
	Store        string          `json:"store"`
	CanWrite     bool            `json:"can_write" doc:"Whether this caller may change anything."`
	Monitor      monitorState    `json:"monitor"`
	Report       failover.Report `json:"report"`
	Roles        []fleet.Role    `json:"roles" doc:"Those that are away from their primary."`
	Queues       map[string]int  `json:"queues"`
	HeldTasks    []fleet.Task    `json:"held_tasks" doc:"The longest held first."`
	PendingTasks []fleet.Task    `json:"pending_tasks" doc:"The next ready task of each priority in each queue, oldest first."`
	FailedTasks  []fleet.Task    `json:"failed_tasks" doc:"The latest first."`
	Events       []fleet.Event   `json:"events" doc:"The latest, oldest first."`
	Mutes        []fleet.Mute    `json:"mutes"`
	HoldUntil    time.Time       `json:"hold_until,omitzero"`
	Omitted      omitted         `json:"omitted"`
}

// omitted counts what the bounds left out.
type omitted struct {
	HeldTasks int `json:"held_tasks"`
	Problems  int `json:"problems"`
	Queues    int `json:"queues"`
}

func (s *Server) getOverview(ctx context.Context, _ *struct{}) (overview, error) {
	o, err := s.overview.get(ctx, s.readOverview)
	o.CanWrite, _ = ctx.Value(canWriteKey{}).(bool)
	o.Monitor = s.passes.state()
	return o, err
}

func (s *Server) readOverview(ctx context.Context, previous overview) (overview, error) {
	report, err := failover.Check(ctx, s.db, failover.CheckOptions{})
	if err != nil && !errors.Is(err, failover.ErrNoAgents) {
		return overview{}, err
	}
	o := overview{Store: s.db.String(), Report: report}
	var held, pending, failed []records.Task
	var roles []records.Role
	var mutes []records.Mute
	var hold records.Hold
	view, err := records.From(s.db).Read(ctx,
		records.Where(&roles), records.Where(&mutes), records.One(&hold, records.HoldKey),
		records.Depths(&o.Queues), records.HeldTasks(&held), records.Heads(&pending, nil),
		records.Some(&failed, driver.Select{
			Where:   []driver.Cond{driver.Is(driver.Status, string(fleet.Failed)), {Field: driver.EndedAt, Op: driver.Present}},
			OrderBy: driver.EndedAt, Descending: true, Limit: shownTasks, Omit: records.BulkyProps(),
		}))
	if err != nil {
		return overview{}, err
	}
	if o.Events, err = s.operator.Events(ctx, failover.EventFilter{Limit: shownEvents}); err != nil {
		return overview{}, err
	}
	o.Roles, o.Mutes = awayRoles(roles), records.RunningMutes(mutes, view.Now)
	if hold.Until.After(view.Now) {
		o.HoldUntil = hold.Until
	}
	slices.SortFunc(held, func(a, b records.Task) int { return cmp.Or(a.ClaimedAt.Compare(b.ClaimedAt), cmp.Compare(a.ID, b.ID)) })
	slices.SortFunc(pending, func(a, b records.Task) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	o.HeldTasks, o.PendingTasks, o.FailedTasks = briefly(held, shownHeld), briefly(pending, shownTasks), briefly(failed, shownTasks)
	o.Omitted.HeldTasks = len(held) - len(o.HeldTasks)
	o.trim()
	return o, s.describe(ctx, &o, &previous)
}

func briefly(all []records.Task, limit int) []fleet.Task {
	tasks := make([]fleet.Task, min(len(all), limit))
	for i := range tasks {
		tasks[i] = all[i].Task
		tasks[i].Results, tasks[i].Checkpoint, tasks[i].ErrorMessage = "", "", limits.Cut(tasks[i].ErrorMessage, shownText)
	}
	return tasks
}

func (o *overview) trim() {
	o.Omitted.Problems = max(len(o.Report.Problems)-shownProblems, 0)
	o.Report.Problems = o.Report.Problems[:min(len(o.Report.Problems), shownProblems)]
	for i, problem := range o.Report.Problems {
		o.Report.Problems[i].Detail = limits.Cut(problem.Detail, shownDetail)
	}
	for i, event := range o.Events {
		o.Events[i].Detail = limits.Cut(event.Detail, shownDetail)
	}
	deepestFirst := func(a, b string) int { return cmp.Or(o.Queues[b]-o.Queues[a], cmp.Compare(a, b)) }
	for i, queue := range slices.SortedFunc(maps.Keys(o.Queues), deepestFirst) {
		if i >= shownQueues {
			delete(o.Queues, queue)
			o.Omitted.Queues++
		}
	}
}

func (o *overview) tasks() (all []*fleet.Task) {
	for _, list := range [][]fleet.Task{o.HeldTasks, o.PendingTasks, o.FailedTasks} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// describe fills in the start of each task's description. One can be a
// megabyte, so it reads only those that the previous overview did not have.
func (s *Server) describe(ctx context.Context, o, previous *overview) error {
	known := map[string]string{}
	for _, task := range previous.tasks() {
		known[task.ID] = task.Description
	}
	var missing []string
	for _, task := range o.tasks() {
		if _, ok := known[task.ID]; !ok {
			missing = append(missing, task.ID)
		}
	}
	if len(missing) > 0 {
		var found []records.Task
		if _, err := records.From(s.db).Read(ctx, records.Some(&found, driver.Select{Keys: missing, Omit: []string{"checkpoint", "results"}})); err != nil {
			return err
		}
		for _, task := range found {
			known[task.ID] = limits.Cut(task.Description, shownText)
		}
	}
	for _, task := range o.tasks() {
		task.Description = known[task.ID]
	}
	return nil
}
