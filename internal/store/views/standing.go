package views

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Queues returns how many tasks are pending in each queue that has any, and the policy in force.
func (r Reader) Queues(ctx context.Context) (pending map[string]int, inForce *policy.Policy, err error) {
	view, err := r.store.Read(ctx, records.Depths(&pending))
	return pending, view.Policy, err
}

// Roles lists the roles that are away from their primary.
func (r Reader) Roles(ctx context.Context) ([]fleet.Role, error) {
	var all []records.Role
	_, err := r.store.Read(ctx, records.Where(&all))
	return away(all), err
}

func away(all []records.Role) []fleet.Role {
	roles := []fleet.Role{}
	for _, role := range all {
		if role.Away() {
			roles = append(roles, role.Current())
		}
	}
	slices.SortFunc(roles, func(a, b fleet.Role) int { return cmp.Compare(a.Primary, b.Primary) })
	return roles
}

// What a Standing holds at most.
const (
	shownHeld  = 200
	shownTasks = 50 // pending, and failed
	shownText  = 200
	shownError = 400
)

// Standing is how the work stands, apart from the agents' health.
type Standing struct {
	Roles        []fleet.Role   `json:"roles" doc:"Those that are away from their primary."`
	Queues       map[string]int `json:"queues"`
	HeldTasks    []fleet.Task   `json:"held_tasks" doc:"The longest held first."`
	PendingTasks []fleet.Task   `json:"pending_tasks" doc:"The next ready task of each priority in each queue, oldest first."`
	FailedTasks  []fleet.Task   `json:"failed_tasks" doc:"The latest first."`
	ProblemTasks []fleet.Task   `json:"problem_tasks" doc:"Those that the first problems are about."`
	Mutes        []fleet.Mute   `json:"mutes"`
	HoldUntil    time.Time      `json:"hold_until,omitzero"`
	Held         int            `json:"-"` // how many tasks are
}

// Standing reads it in one call. problems are the open ones, gravest first.
func (r Reader) Standing(ctx context.Context, problems []fleet.Problem) (s Standing, err error) {
	troubled := []string{}
	for _, problem := range problems {
		if problem.Task != "" && len(troubled) < shownTasks && !slices.Contains(troubled, problem.Task) {
			troubled = append(troubled, problem.Task)
		}
	}
	var held, pending, failed, subjects []records.Task
	var roles []records.Role
	var mutes []records.Mute
	var hold records.Hold
	view, err := r.store.Read(ctx,
		records.Where(&roles), records.Where(&mutes), records.One(&hold, records.HoldKey), records.Depths(&s.Queues),
		glance(&held, driver.Select{Where: []driver.Cond{driver.Is(driver.Status, driver.InProgress)}}),
		glance(&pending, driver.Select{View: driver.Heads}), glance(&subjects, driver.Select{Keys: troubled}),
		glance(&failed, driver.Select{
			Where:   []driver.Cond{driver.Is(driver.Status, string(fleet.Failed)), atMost(driver.CreatedAt, endOfTime)},
			OrderBy: driver.CreatedAt, Descending: true, Limit: shownTasks,
		}))
	s.Roles, s.Mutes, s.Held = away(roles), records.RunningMutes(mutes, view.Now), len(held)
	if hold.Until.After(view.Now) {
		s.HoldUntil = hold.Until
	}
	failed = slices.DeleteFunc(failed, func(t records.Task) bool { return t.EndedAt.IsZero() }) // another program's affair
	s.HeldTasks = shown(held, shownHeld, func(a, b records.Task) int { return a.ClaimedAt.Compare(b.ClaimedAt) })
	s.PendingTasks = shown(pending, shownTasks, byCreation)
	s.FailedTasks = shown(failed, shownTasks, func(a, b records.Task) int { return b.EndedAt.Compare(a.EndedAt) })
	s.ProblemTasks = shown(subjects, shownTasks, byCreation)
	return s, err
}

// glance reads what a row shows of some tasks. That is both ends of the error, since its cause may come last.
func glance(into *[]records.Task, sel driver.Select) records.Part {
	t := &records.Task{}
	sel = briefly(sel)
	sel.Only, sel.Clip = append(sel.Only, records.Names(t, &t.ErrorMessage)...), records.Names(t, &t.Description)
	return records.Some(into, sel)
}

func shown(all []records.Task, limit int, order func(a, b records.Task) int) []fleet.Task {
	slices.SortFunc(all, func(a, b records.Task) int { return cmp.Or(order(a, b), cmp.Compare(a.ID, b.ID)) })
	tasks := make([]fleet.Task, min(len(all), limit))
	for i := range tasks {
		tasks[i] = brief(&all[i], shownText)
		tasks[i].Results, tasks[i].Checkpoint, tasks[i].ErrorMessage = "", "", limits.Ends(all[i].ErrorMessage, shownError)
	}
	return tasks
}
