package restart

import (
	"context"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/turns"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
)

// Await watches an instance until it has to be restarted, stores that decision, and returns the reason.
// It returns "" once ctx has ended. vitals is that of the instance's [turns.Manager].
func Await(ctx context.Context, store storeio.Store, instance string, vitals func() turns.Vitals) (reason string) {
	w := watcher{store: store, id: instance, vitals: vitals}
	for {
		reason, err := w.look(ctx)
		if err != nil {
			w.since = time.Time{}
		} else if reason != "" {
			return reason
		}
		if !timing.Sleep(ctx, w.period()) {
			return ""
		}
	}
}

// watcher keeps its times by the store's clock.
type watcher struct {
	store  storeio.Store
	id     string
	vitals func() turns.Vitals

	now      time.Time // of the latest read
	since    time.Time // the start of the unbroken watch
	withheld time.Time // when the probe was first seen to fail
	suspect  bool      // the last look found a reason
}

func (w *watcher) period() time.Duration { return min(5*time.Second, w.store.Policy().BeatInterval) }

// look reads only the instance, unless that and the turns give a reason. Then it searches the store for a sign of life.
func (w *watcher) look(ctx context.Context) (reason string, err error) {
	confirming := w.suspect
	w.suspect = false
	var instance records.Instance
	view, err := w.store.Read(ctx, records.One(&instance, w.id))
	if err != nil {
		return "", err
	}
	w.note(view, &instance)
	if instance.Exists() && !instance.RestartsHung {
		tx := records.NewTx(view)
		tx.PromiseRestart(&instance)
		return "", w.store.Commit(ctx, tx)
	}
	limits := LimitsOf(view.Policy, instance.Agents)
	if Reason(w.signs(&instance), limits) == "" {
		return "", nil
	}

	var e evidence
	if view, err = w.store.Read(ctx, e.parts(&instance, w.now.Add(-limits.Functional))...); err != nil {
		return "", err
	}
	w.note(view, &e.instance)
	if reason = Reason(e.amend(w.signs(&e.instance), w, view), limits); reason == "" {
		return "", nil
	}
	tx := records.NewTx(view)
	if !confirming {
		// A harmless write proves that the store takes them. Any that it held up have until the next look to arrive.
		tx.Redispatch()
		err = w.store.Commit(ctx, tx)
		w.suspect = err == nil
		return "", err
	}
	// The guards fail if the process shows life at the last moment.
	for _, task := range e.tasksHere() {
		tx.GuardTask(&task, &task.ActiveAt)
	}
	tx.Restart(&e.instance, e.agents, reason)
	return reason, w.store.Commit(ctx, tx)
}

// note starts the watch again after a gap between two reads, and while the sidecar's own writes do not arrive.
func (w *watcher) note(view records.View, instance *records.Instance) {
	const slack = time.Second
	gap := view.Now.Sub(w.now)
	unwritten := view.Now.Sub(records.Latest(instance.LastSeen, instance.WithheldAt))
	if w.since.IsZero() || gap < -slack || gap > 2*w.period()+slack || unwritten > 2*view.Policy.BeatInterval+slack {
		w.since = view.Now
	}
	w.now = view.Now
	switch {
	case instance.LastSeen.IsZero() || !instance.WithheldAt.After(instance.LastSeen):
		w.withheld = time.Time{}
	case w.withheld.Before(instance.LastSeen):
		w.withheld = view.Now
	}
}

func (w *watcher) signs(instance *records.Instance) Signs {
	vitals := w.vitals()
	return Signs{
		Watched: w.now.Sub(w.since), ProbeFailed: w.age(w.withheld), Lost: w.age(instance.LostAt),
		Aborted: vitals.Aborted, Listened: vitals.Listened, Working: vitals.Working,
		Advanced: sooner(vitals.Advanced, w.age(instance.ActedAt)),
	}
}

func (w *watcher) age(at time.Time) time.Duration {
	if at.IsZero() {
		return Never
	}
	return max(w.now.Sub(at), 0)
}

// Since and Past make the watcher an activity.Stopwatch.
func (w *watcher) Since(start time.Time) time.Duration {
	return w.now.Sub(records.Latest(start, w.since))
}

func (w *watcher) Past(start time.Time, limit time.Duration) bool { return w.Since(start) > limit }

func sooner(a, b time.Duration) time.Duration {
	if a == Never || b == Never {
		return max(a, b)
	}
	return min(a, b)
}

// evidence is all that the store knows of an instance's work.
type evidence struct {
	instance records.Instance
	agents   []records.Agent
	open     []records.Instance
	held     []records.Task
	// A task that it has lately completed, if there is one: lubdub's own, and another program's.
	finished, finishedForeign []records.Task
}

func (e *evidence) parts(instance *records.Instance, since time.Time) []records.Part {
	finished := func(into *[]records.Task, own bool) records.Part { // the index wants one or the other
		return records.Some(into, driver.Select{Limit: 1, Omit: records.BulkyProps(), Where: []driver.Cond{
			driver.Is(driver.Own, own), {Field: driver.EndedAt, Op: driver.AtLeast, Value: since},
			driver.Is(records.InstanceProp, instance.ID),
		}})
	}
	return []records.Part{
		records.One(&e.instance, instance.ID),
		records.Some(&e.agents, driver.Select{Keys: records.Keys(instance.Agents)}),
		records.OpenInstances(&e.open),
		records.HeldTasks(&e.held),
		finished(&e.finished, true), finished(&e.finishedForeign, false),
	}
}

// tasksHere includes its agents' claims that name no instance, since they may be this one's.
func (e *evidence) tasksHere() []records.Task {
	return slices.DeleteFunc(slices.Clone(e.held), func(t records.Task) bool {
		return t.Instance != e.instance.ID && (t.Instance != "" || !e.instance.Covers(t.ClaimedBy))
	})
}

func (e *evidence) amend(s Signs, w *watcher, view records.View) Signs {
	for _, task := range slices.Concat(e.finished, e.finishedForeign) {
		s.Advanced = sooner(s.Advanced, w.age(task.EndedAt))
	}
	for _, task := range e.tasksHere() {
		work := task.Work(view.Policy)
		verdict := work.Judge(w, view.Policy, view.Policy.Agent(task.ClaimedBy))
		s.Working = s.Working || !work.Waiting && !verdict.Stalled() && verdict.End == ""
		s.Advanced = sooner(s.Advanced, w.age(records.Latest(task.ActiveAt, work.StepAt)))
	}
	// A heartbeat that names no instance is this one's if the agent has no other.
	for _, agent := range e.agents {
		replicated := slices.ContainsFunc(e.open, func(i records.Instance) bool {
			return i.ID != e.instance.ID && i.Covers(agent.Name)
		})
		if !replicated && agent.Functional.After(e.instance.LostAt) {
			s.Lost = Never
		}
	}
	return s
}
