package turns

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

var errNotArrived = errors.New("the instance has not beaten yet")

// reading is what a pass reads, and the Manager's time just after.
type reading struct {
	instance records.Instance
	tasks    []records.Task
	agents   []records.Agent
	now      time.Time
	// ahead turns the Manager's times into the store's.
	ahead time.Duration
}

// pass learns what the store says of the turns and their claims and, if asked to, writes.
func (f *flusher) pass(ctx context.Context, write bool) error {
	f.mu.Lock()
	instance, serving := f.binding.Instance, f.tracker.Serving(f.now(), f.policy())
	f.mu.Unlock()
	var tasks, agents []string
	for _, turn := range serving {
		tasks = append(tasks, turn.Task)
	}
	if write {
		for _, left := range f.unsent.Left {
			tasks = append(tasks, left.Task)
		}
		agents = slices.Collect(maps.Keys(f.unsent.Agents))
	}
	var r reading
	var current picture
	err := f.store.Update(ctx, func(tx *records.Tx) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		r.now = f.now()
		r.ahead = tx.Now.Sub(r.now)
		f.learn(tx, &r, serving)
		switch {
		case !write:
			return nil
		case !r.instance.Exists() && !f.closing:
			return errNotArrived
		}
		current = f.picture(r.now, tx.Policy)
		f.write(tx, &r, current)
		return nil
	}, records.One(&r.instance, instance), records.BareTasks(&r.tasks, slices.Compact(slices.Sorted(slices.Values(tasks)))),
		records.Some(&r.agents, driver.Select{Keys: records.Keys(agents)}))
	if err == nil && write {
		f.stored, f.wroteAt, f.unsent, f.unsentID, f.leftOver = current, time.Now().Round(0), activity.News{}, "", false
	}
	return err
}

func (f *flusher) learn(tx *records.Tx, r *reading, serving []activity.Serving) {
	if f.readAt.IsZero() {
		f.inherit(r)
	}
	f.readAt = r.now
	if !f.leftOver {
		f.tracker.Adopt(r.now, tx.Policy, r.instance.Turns, r.instance.AbortTurns)
	}
	for _, turn := range serving {
		f.tracker.Learn(r.now, tx.Policy, turn, r.claimOf(turn, tx.Policy))
	}
	f.listAborts()
}

// inherit takes over from an earlier sidecar of the same instance. Clients send their turns again, but
// one that has hung says nothing, so those who listened are expected to go on.
func (f *flusher) inherit(r *reading) {
	f.leftOver = slices.ContainsFunc(r.instance.Turns, func(turn activity.Turn) bool { return f.binding.Has(turn.Agent) })
	f.leftOver = f.leftOver || len(r.instance.Exchanges) > 0
	listeners := slices.Collect(maps.Keys(r.instance.ListenedAt))
	listeners = slices.DeleteFunc(listeners, func(agent string) bool { return !f.binding.Has(agent) })
	if len(listeners) == 0 {
		return
	}
	f.leftOver = true
	if !f.used && !f.stopping {
		f.tracker.Fold(r.now, f.policy(), activity.Batch{Listening: listeners})
		f.used = true
		timing.Wake(f.reported)
	}
}

func (f *flusher) write(tx *records.Tx, r *reading, current picture) {
	if r.instance.Exists() && r.instance.ExitedAt.IsZero() {
		f.draw(r, current)
		f.stamp(tx, r, current)
	}
	served := map[string]activity.Work{}
	for _, turn := range f.tracker.Serving(r.now, tx.Policy) {
		if task := r.task(turn.Task); r.holds(turn, task, turn.Token) {
			served[task.ID] = served[task.ID].Joined(turn.Work)
		}
	}
	if f.unsentID != "" && r.instance.NewsID != f.unsentID {
		r.instance.NewsID = f.unsentID
		f.leave(tx, r, served)
		for _, agent := range records.AgentsNamed(slices.Sorted(maps.Keys(f.unsent.Agents)), r.agents) {
			tx.AddTurnNews(&agent, &r.instance, *f.unsent.Agents[agent.Name], r.ahead)
		}
	}
	for id, work := range served {
		tx.Serve(r.task(id), work.Shifted(r.ahead))
	}
	if r.instance.Exists() {
		tx.Save(&r.instance)
	}
}

// draw puts the picture on the instance. Another Manager may have the instance's other agents.
func (f *flusher) draw(r *reading, current picture) {
	i := &r.instance
	mine := func(agent string) bool { return f.binding.Has(agent) || !i.Covers(agent) }
	i.ProxyUnused = current.proxyUnused
	i.Turns = without(i.Turns, func(turn activity.Turn) bool { return mine(turn.Agent) })
	for _, turn := range current.turns {
		i.Turns = append(i.Turns, turn.Shifted(r.ahead))
	}
	i.Exchanges = without(i.Exchanges, func(exchange activity.Exchange) bool { return mine(exchange.Agent) })
	for _, exchange := range current.exchanges {
		exchange.Since = exchange.Since.Add(r.ahead)
		i.Exchanges = append(i.Exchanges, exchange)
	}
	listened := map[string]time.Time{}
	for agent, at := range current.listened {
		listened[agent] = at.Add(r.ahead)
	}
	i.ListenedAt, i.OmittedTurns = replaced(i.ListenedAt, mine, listened), replaced(i.OmittedTurns, mine, current.omitted)
	i.AbortTurns = replaced(i.AbortTurns, mine, nil) // they have been adopted
}

// without returns a new list, which is nil if it is empty, so that the property is removed.
func without[T any](list []T, drop func(T) bool) []T {
	return append([]T(nil), slices.DeleteFunc(slices.Clone(list), drop)...)
}

// replaced returns a new map with other entries for some agents, which is nil if it is empty.
func replaced[V any](stored map[string]V, mine func(agent string) bool, own map[string]V) map[string]V {
	all := map[string]V{}
	maps.Copy(all, stored)
	maps.DeleteFunc(all, func(agent string, _ V) bool { return mine(agent) })
	if maps.Copy(all, own); len(all) == 0 {
		return nil
	}
	return all
}

// stamp writes the functional heartbeat for life and listening that are new, and recent enough to pass for now.
func (f *flusher) stamp(tx *records.Tx, r *reading, current picture) {
	for agent, at := range current.listened {
		if at.After(f.stored.listened[agent]) && r.now.Sub(at) <= tx.Policy.BeatInterval && !f.leftOver {
			tx.StampFunctional(agent)
		}
	}
	for agent, news := range f.unsent.Agents {
		if r.now.Sub(news.AliveAt) <= min(writeEvery, tx.Policy.BeatInterval)+2*tick(tx.Policy) {
			tx.StampFunctional(agent)
		}
	}
}
