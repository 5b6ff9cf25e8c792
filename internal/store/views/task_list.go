package views

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// TaskFilter selects tasks. Empty fields select all.
type TaskFilter struct {
	Status     fleet.TaskStatus
	AssignedTo string // "any" is the pool
	ClaimedBy  string
	Project    string
	Limit      int // how many of the newest to take; zero is all
}

// Conditions returns what a task has to meet.
func (f TaskFilter) Conditions() (where []driver.Cond, err error) {
	err = checkLimit(f.Limit)
	for _, cond := range []struct{ field, given, value string }{
		{driver.Status, string(f.Status), string(human.Tidy(f.Status))}, {driver.AssignedTo, f.AssignedTo, f.AssignedTo},
		{driver.ClaimedBy, f.ClaimedBy, f.ClaimedBy}, {driver.Project, f.Project, f.Project},
	} {
		switch {
		case cond.given == "":
		case cond.field == driver.AssignedTo && strings.EqualFold(cond.value, limits.Pool):
			where = append(where, driver.Is(driver.QueueName, limits.Pool))
		default:
			where = append(where, driver.Is(cond.field, cond.value))
			err = cmp.Or(err, limits.Name(cond.field+" filter", cond.value))
		}
	}
	return where, err
}

// listedText is how much of each of a task's texts a list has.
const listedText = 1 << 10

// Tasks lists the newest tasks that match, or those before a cursor, with the start of each text.
func (r Reader) Tasks(ctx context.Context, filter TaskFilter, cursor string) (Page[fleet.Task], error) {
	return list(ctx, r, filter, cursor, func(_ records.View, t *records.Task) fleet.Task { return brief(t, listedText) })
}

// Runs is Tasks for direct runs.
func (r Reader) Runs(ctx context.Context, filter TaskFilter, cursor string) (Page[fleet.Run], error) {
	return list(ctx, r, filter, cursor, records.View.Run, driver.Is(driver.Run, true))
}

// briefly completes a selection of tasks, so that it reads no more than a list shows.
func briefly(sel driver.Select) driver.Select {
	t := &records.Task{}
	sel.Only = records.Names(t, &t.Type, &t.Status, &t.Priority, &t.Project, &t.AssignedTo, &t.DelegatedBy, &t.ClaimedBy,
		&t.CreatedAt, &t.ClaimedAt, &t.CompletedAt, &t.Token, &t.Attempts, &t.Step, &t.StepStartedAt, &t.TimeoutSeconds,
		&t.NotBefore, &t.Order, &t.EndedAt, &t.IsRun, &t.Loop, &t.FrozenAt)
	sel.Clip = records.Names(t, &t.Description, &t.Results, &t.Checkpoint, &t.ErrorMessage)
	return sel
}

func textsOf(t *fleet.Task) []*string {
	return []*string{&t.Description, &t.Results, &t.Checkpoint, &t.ErrorMessage}
}

func brief(t *records.Task, limit int) fleet.Task {
	task := t.Task
	for _, text := range textsOf(&task) {
		*text = limits.Cut(*text, limit)
	}
	return task
}

func list[T any](
	ctx context.Context, r Reader, filter TaskFilter, cursor string, show func(records.View, *records.Task) T,
	more ...driver.Cond,
) (Page[T], error) {
	page := Page[T]{Items: []T{}}
	where, err := filter.Conditions()
	if err != nil {
		return page, err
	}
	w := walk{store: r.store, where: append(where, more...)}
	if w.at, err = parsePlace(cursor); err != nil {
		return page, err
	}
	var tasks []records.Task
	for end := w.at; page.Next == "" && !w.done; {
		found, err := w.read(ctx, wanted(filter.Limit, len(tasks)))
		if err != nil {
			return page, err
		}
		for i := range found {
			if len(tasks) == filter.Limit && filter.Limit > 0 {
				page.Next = end.String()
				break
			}
			w.at = w.at.past(&found[i])
			tasks, end = append(tasks, found[i]), w.at
		}
	}
	slices.Reverse(tasks)
	slices.SortStableFunc(tasks, byCreation)
	for i := range tasks {
		page.Items = append(page.Items, show(w.view, &tasks[i]))
	}
	return page, nil
}

func byCreation(a, b records.Task) int {
	return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Order, b.Order))
}

// place is how far a list has got. Tasks come newest first, and then those to which another
// program gave no time of creation that an index can order. The json tags are the cursor's format.
type place struct {
	Created time.Time `json:"c,omitzero"`
	Undated bool      `json:"u,omitzero"`
	// Of the tasks at that place, Passed have been listed, and ID was the last.
	Passed int    `json:"p,omitzero"`
	ID     string `json:"i,omitzero"`
}

var endOfTime = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

func parsePlace(cursor string) (at place, err error) {
	if cursor == "" {
		return place{Created: endOfTime}, nil
	}
	const maxPassed = 1 << 30
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || json.Unmarshal(text, &at) != nil || at.Passed < 1 || at.Passed > maxPassed {
		return at, badCursor(cursor)
	}
	return at, nil
}

func (p place) String() string {
	text, _ := json.Marshal(p) // plain data, which cannot fail
	return base64.RawURLEncoding.EncodeToString(text)
}

func (p place) past(t *records.Task) place {
	if !p.Undated && t.CreatedAt.Before(p.Created) {
		p = place{Created: t.CreatedAt.UTC()}
	}
	p.Passed, p.ID = p.Passed+1, t.ID
	return p
}

// walk goes through the tasks that meet some conditions.
type walk struct {
	store storeio.Store
	where []driver.Cond
	at    place
	view  records.View // of the latest read
	done  bool
}

// read returns up to n tasks after w.at. A read is also short when tasks change under it,
// so a stretch is over only when one finds nothing.
func (w *walk) read(ctx context.Context, n int) (found []records.Task, err error) {
	bound := atMost(driver.CreatedAt, w.at.Created)
	if w.at.Undated {
		bound = driver.Cond{Field: driver.CreatedAt, Op: driver.Undated}
	}
	w.view, err = w.store.Read(ctx, records.Some(&found, briefly(driver.Select{
		Where: append(slices.Clip(w.where), bound), OrderBy: driver.CreatedAt, Descending: true, Limit: w.at.Passed + n,
	})))
	listed := 0
	for listed < min(w.at.Passed, len(found)) && (w.at.Undated || !found[listed].CreatedAt.Before(w.at.Created)) {
		listed++
		if found[listed-1].ID == w.at.ID && w.at.ID != "" { // sooner than counted, if some no longer match
			break
		}
	}
	w.at.Passed = listed
	if len(found) == listed {
		w.done, w.at = w.at.Undated, place{Undated: true}
	}
	return found[listed:], err
}
