// Package budget enforces budgets and brakes in a host. It needs no monitor.
//
// The store is the authority on what all hosts have spent, and on brakes. A Meter adds what its own host has
// spent since. It reads the store once a second, and only while its agents are at work. What each failure does:
//
//   - The store is away: budgets go on being enforced, against the totals last read and this host's own spending.
//     Other hosts' spending, a raised budget and an operator's stop are not seen. Everything is stored afterwards.
//   - The reply to a write is lost: the write is repeated, and its receipt shows whether it has counted.
//   - This process restarts: the next one goes on from its Journal, also while the store is away.
package budget

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/config/pricetable"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	// freshFor is how long a read is good enough to let a call start. It keeps a stop within two seconds.
	freshFor = 3 * timing.Tick / 2
	// patience is the longest that a reply waits for the store. After one timeout, replies skip the wait until a pass succeeds.
	patience = timing.Tick / 2
	// idleAfter is how long the store is still read after the last open turn.
	idleAfter = 3 * timing.Tick
)

// Meter is the [activity.Account] of one instance. It is safe for concurrent use.
type Meter struct {
	store    storeio.Store
	instance string
	log      *slog.Logger
	// learnt is called after each read, since a turn may then have to end.
	learnt func()
	// due wakes Run, and unsaved the journal's writer.
	due, unsaved chan struct{}
	saving       sync.Mutex

	mu      sync.Mutex
	journal Journal // nil if there is none
	// asked has this host's own limits by who set them, so that a command's turns cannot lift its worker's.
	asked map[asker][]spend.Limit
	// limits has the same by agent, as its instance stores them. The map is replaced, and never changed.
	limits map[string][]spend.Limit
	agents []string
	book   book
	total  spend.Spent // charged here
	policy *policy.Policy
	tasks  map[string]*servedTask

	// These are by the wall clock, which runs on in a freeze, as the store's does.
	activeAt, readAt, wroteAt time.Time

	away      bool          // the last pass failed, or is slow
	announced bool          // the instance's record has the limits
	passed    chan struct{} // closed at the end of each pass
}

type asker struct {
	agent  string
	byTurn bool
}

// servedTask is a task that a turn serves.
type servedTask struct {
	spent  spend.Spent
	read   bool
	usedAt time.Time
}

// New returns a Meter. It does not contact the store.
func New(store storeio.Store, instance string, log *slog.Logger, learnt func()) *Meter {
	return &Meter{
		store: store, instance: instance, log: log, learnt: learnt,
		due: make(chan struct{}, 1), unsaved: make(chan struct{}, 1), passed: make(chan struct{}),
		book: newBook(random.ID()), policy: store.Policy().Policy,
		asked: map[asker][]spend.Limit{}, tasks: map[string]*servedTask{}, announced: true,
	}
}

// SetAgents says whose budgets it enforces.
func (m *Meter) SetAgents(agents []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.agents, m.readAt = agents, time.Time{}
}

func wallClock() time.Time { return time.Now().Round(0) }

// view is the policy and the store's time, as far as they are known.
func (m *Meter) view() records.View {
	return records.View{Now: wallClock().Add(m.book.Ahead), Policy: m.policy}
}

// SetLimits replaces this host's own limits for one agent or, with "", those for each of its agents.
func (m *Meter) SetLimits(agent string, limits []spend.Limit) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ask(asker{agent: agent}, limits)
}

func (m *Meter) ask(who asker, limits []spend.Limit) {
	m.asked[who] = limits
	all := slices.Clone(m.asked[asker{who.agent, false}])
	for _, limit := range m.asked[asker{who.agent, true}] {
		if !slices.Contains(all, limit) {
			all = append(all, limit)
		}
	}
	if slices.Equal(m.limits[who.agent], all) {
		return
	}
	next := map[string][]spend.Limit{}
	maps.Copy(next, m.limits)
	if next[who.agent] = all; len(all) == 0 {
		delete(next, who.agent)
	}
	m.limits, m.announced = next, false
	timing.Wake(m.due)
}

func (m *Meter) ownLimits(agent string) []spend.Limit {
	return slices.Concat(m.limits[""], m.limits[agent])
}

func (m *Meter) limitsOf(agent string) []spend.Limit {
	return append(m.policy.Limits(agent), m.ownLimits(agent)...)
}

// noteActive keeps the passes going, and returns the time.
func (m *Meter) noteActive() time.Time {
	now := wallClock()
	if now.Sub(m.activeAt) >= idleAfter {
		timing.Wake(m.due)
	}
	m.activeAt = now
	return now
}

// task returns what is known of a task, and keeps it being read.
func (m *Meter) task(id string) *servedTask {
	if m.tasks[id] == nil {
		m.tasks[id] = &servedTask{}
	}
	m.tasks[id].usedAt = wallClock()
	return m.tasks[id]
}

// Charge prices a call, and counts it at once against every budget.
func (m *Meter) Charge(by activity.Spender, model string, used, reprices fleet.Usage) spend.Spent {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.price(model, used)
	if used.CostUSD > 0 {
		c = c.Replacing(m.price(model, reprices), by.Spent)
	}
	c.Agent, c.Task, c.Token, c.At = by.Agent, by.Task, by.Token, m.view().Now
	m.book.Pending = spend.AddCharge(m.book.Pending, c)
	m.count(c)
	m.total = m.total.Plus(c.Spent)
	timing.Wake(m.unsaved)
	if by.Task != "" {
		by.Spent = spend.Spent{} // the turn's own budget is left to Stop, since this call may be its last
		m.stop(by)
	}
	return c.Spent
}

// Total returns all that has been charged here.
func (m *Meter) Total() spend.Spent {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.total
}

func (m *Meter) price(model string, used fleet.Usage) spend.Charge {
	c := spend.ChargeFor(model, spend.Usage(used), m.policy.Prices)
	if c.Spent.Unpriced > 0 { // the table is parsed only if it is needed
		c = spend.ChargeFor(model, spend.Usage(used), pricetable.Prices())
	}
	return c
}

// count adds a charge that the store's totals lack.
func (m *Meter) count(c spend.Charge) {
	agent := m.book.Agents[c.Agent]
	agent.Spent = agent.Spent.Plus(c.Spent.At(c.At))
	m.book.Agents[c.Agent], m.book.Fleet = agent, m.book.Fleet.Plus(c.Spent.At(c.At))
	if task := m.tasks[c.Task]; task != nil {
		task.spent = task.spent.Plus(c.Spent)
	}
}

// Stop says why a turn has to end, and notes what is then to become of its task.
func (m *Meter) Stop(turn activity.Spender) (why string, own bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.noteActive()
	return m.stop(turn)
}

func (m *Meter) stop(turn activity.Spender) (why string, own bool) {
	limits := m.limitsOf(turn.Agent)
	gauge, own := spend.Over(limits, spend.Turn, turn.Spent)
	if turn.Task != "" && !own {
		gauge, own = spend.Over(limits, spend.Task, m.task(turn.Task).spent)
	}
	if own {
		why = gauge.String() + ", with " + gauge.Used(gauge.Spent)
	} else {
		why = m.braked(turn.Agent)
	}
	if why != "" && turn.Task != "" && !m.book.Halts[turn.Task].ForGood {
		m.book.Halts[turn.Task] = halt{records.Halt{Token: turn.Token, Why: why, ForGood: own}, m.view().Now}
		timing.Wake(m.due)
		timing.Wake(m.unsaved)
	}
	return why, own
}

func (m *Meter) braked(agent string) (why string) {
	known := m.book.Agents[agent]
	return m.view().Braked(&records.Agent{Name: agent, Brake: known.Brake, Spent: known.Spent}, m.book.Fleet, m.ownLimits(agent))
}

// Prepare takes the limits that checked reports name. It reads the store for those that come after a pause,
// or that start on a task with a budget. So the first call of a turn is judged as the later ones are,
// and an idle host reads nothing.
func (m *Meter) Prepare(ctx context.Context, reports []activity.Report) {
	if len(reports) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.noteActive()
	var wanted []string // ids, since each start replaces its task's entry
	for _, r := range reports {
		if r.Budget != nil {
			limits, _ := spend.ParseLimits(r.Budget)
			m.ask(asker{r.Agent, true}, limits)
		}
		if r.Task == "" {
			continue
		}
		if r.Event == activity.EventStart { // somebody else may have spent on it, or retried it
			m.tasks[r.Task] = &servedTask{spent: m.task(r.Task).spent}
		}
		m.task(r.Task)
		hasBudget := slices.ContainsFunc(m.limitsOf(r.Agent), func(l spend.Limit) bool { return l.Per == spend.Task })
		if hasBudget || m.braked(r.Agent) != "" { // a braked agent cannot claim, so that brake may just have been lifted
			wanted = append(wanted, r.Task)
		}
	}
	unread := func(id string) bool { return !m.task(id).read }
	m.await(ctx, func() bool { return now.Sub(m.readAt) < freshFor && !slices.ContainsFunc(wanted, unread) })
}

// Settle waits briefly for the store to know of the tasks whose work has been cut short, and reports whether it does.
// Call it before telling of an abort or releasing a predecessor's tasks, so that whoever ends those claims finds out why.
func (m *Meter) Settle(ctx context.Context) (settled bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	done := func() bool { return len(m.book.Halts) == 0 }
	m.await(ctx, done)
	return done()
}

// Settled reports whether the store knows all that the Meter does of how a task's claim has to end.
func (m *Meter) Settled(task string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, unstored := m.book.Halts[task]
	return !unstored
}

// await asks for passes until done. The caller holds the lock.
func (m *Meter) await(ctx context.Context, done func() bool) {
	if done() {
		return
	}
	limit := time.NewTimer(patience)
	defer limit.Stop()
	for !m.away && ctx.Err() == nil {
		timing.Wake(m.due)
		passed, late := m.passed, false
		m.mu.Unlock()
		select {
		case <-passed:
		case <-ctx.Done():
		case <-limit.C:
			late = true
		}
		m.mu.Lock()
		if m.away = m.away || late; done() {
			return
		}
	}
}
