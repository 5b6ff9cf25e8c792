package views

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// TaskStory is all that is known of one task.
type TaskStory struct {
	Now     time.Time      `json:"now" doc:"The store's time."`
	Task    fleet.Task     `json:"task"`
	Running *fleet.Attempt `json:"running,omitempty" doc:"The attempt that holds it now."`
	Doing   string         `json:"doing,omitempty" doc:"What that attempt last said it was doing."`
	Run     *fleet.Run     `json:"run,omitempty" doc:"Set if it is a direct run."`
}

// Task reads one task whole, with its attempts.
func (r Reader) Task(ctx context.Context, id string) (TaskStory, error) {
	if err := limits.Name("task id", id); err != nil {
		return TaskStory{}, err
	}
	var t records.Task
	view, err := r.store.Read(ctx, records.One(&t, id))
	if err != nil {
		return TaskStory{}, err
	}
	if !t.Exists() {
		return TaskStory{}, records.NoSuchTask(id)
	}
	story := TaskStory{Now: view.Now, Task: t.Task}
	var attempts []fleet.Attempt
	for _, attempt := range t.Attempted() {
		attempts = append(attempts, t.Describe(attempt))
	}
	story.Task.History = attempts
	if t.Status == fleet.InProgress {
		attempts = append(attempts, t.Describe(records.Attempt{Token: t.Token, Agent: t.ClaimedBy, Start: t.ClaimedAt}))
		ended := len(attempts) - 1
		story.Task.History, story.Running, story.Doing = attempts[:ended:ended], &attempts[ended], t.Does(view.Policy)
	}
	if t.IsRun {
		story.Run = new(view.Run(&t))
	}
	return story, r.nameHosts(ctx, attempts)
}

// nameHosts asks the instances, which are kept as long as tasks are. That spares every claim a property.
func (r Reader) nameHosts(ctx context.Context, attempts []fleet.Attempt) error {
	var ids []string
	for _, attempt := range attempts {
		if attempt.Instance != "" {
			ids = append(ids, attempt.Instance)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	var instances []records.Instance
	one := &records.Instance{}
	_, err := r.store.Read(ctx, records.Some(&instances, driver.Select{Keys: ids, Only: records.Names(one, &one.Host)}))
	for i, attempt := range attempts {
		if at := slices.IndexFunc(instances, func(i records.Instance) bool { return i.ID == attempt.Instance }); at >= 0 {
			attempts[i].Host = instances[at].Host
		}
	}
	return err
}

// Whole returns a listed task with its whole texts. It reads the task again only if one may have been cut.
func (r Reader) Whole(ctx context.Context, listed fleet.Task) (fleet.Task, error) {
	if !slices.ContainsFunc(textsOf(&listed), func(text *string) bool { return strings.HasSuffix(*text, "…") }) {
		return listed, nil
	}
	var t records.Task
	if _, err := r.store.Read(ctx, records.One(&t, listed.ID)); err != nil || !t.Exists() {
		return listed, err
	}
	return t.Task, nil
}
