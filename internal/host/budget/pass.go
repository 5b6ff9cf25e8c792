package budget

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// writeEvery bounds the writes while no budget needs them sooner.
const writeEvery = 5 * time.Second

// Run stores what is spent and learns of brakes until ctx ends. It rides out any trouble with the store.
// Call it once, and let it return before the instance's exit is reported.
func (m *Meter) Run(ctx context.Context) {
	var journaling sync.WaitGroup
	journaling.Go(func() { m.keepJournal(ctx) })
	failures := timing.NewFailureLog(m.log, "spending not stored; budgets hold meanwhile", "spending is stored again")
	var err error
	var backoff time.Duration
	for m.awaitPass(ctx) {
		unstored := m.hasUnstored()
		if err = m.pass(ctx, false); unstored {
			failures.Note(ctx, err)
		}
		m.learnt()
		if backoff = min(2*backoff+timing.Tick/4, writeEvery, m.store.Policy().BeatInterval); err == nil {
			backoff = 0
		}
		timing.Sleep(ctx, backoff)
	}
	journaling.Wait()

	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for answering := m.worthALastPass(); answering && m.hasUnstored(); {
		answering = m.pass(last, true) == nil
	}
	_ = m.save() // keepJournal has told of any trouble
}

func (m *Meter) hasUnstored() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.book.hasUnstored()
}

// worthALastPass leaves charges to a successor if the store was away. A halt cannot wait, since the exit ends its claim.
func (m *Meter) worthALastPass() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.away || len(m.book.Halts) > 0
}

// awaitPass waits until a pass is due, and reports whether ctx is still good.
func (m *Meter) awaitPass(ctx context.Context) bool {
	busy := m.hasUnstored()
	m.mu.Lock()
	pause := human.MaxDuration
	if busy || m.away || wallClock().Sub(m.activeAt) < idleAfter || !m.announced {
		pause = timing.Tick
	}
	m.mu.Unlock()
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-m.due:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// reading is what a pass reads.
type reading struct {
	receipt  records.Receipt
	agents   []records.Agent
	shares   records.FleetShares
	tasks    []records.Task
	problems []records.Problem
	instance records.Instance
}

// request is what a pass is for.
type request struct {
	agents, tasks []string
	served        map[string]*servedTask
	halts         map[string]halt
	announce      bool
	limits        map[string][]spend.Limit
}

func (m *Meter) pass(ctx context.Context, closing bool) error {
	began := wallClock()
	req, sealed := m.begin(began, closing)
	if sealed {
		_ = m.save() // or a successor would send the same charges as a new batch
	}
	var r reading
	err := m.store.Update(ctx, func(tx *records.Tx) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		r.agents = records.AgentsNamed(req.agents, r.agents)
		m.learn(tx.View, req, &r, began)
		m.write(tx, req, &r)
		return nil
	}, m.parts(req, &r)...)

	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		if len(m.book.Sending)+len(req.halts) > 0 {
			timing.Wake(m.unsaved)
		}
		if len(m.book.Sending) > 0 {
			m.book.Sending, m.wroteAt = nil, began
		}
		maps.DeleteFunc(m.book.Halts, func(task string, h halt) bool { return req.halts[task].Halt == h.Halt })
		m.announced = m.announced || r.instance.Exists() && maps.EqualFunc(req.limits, m.limits, slices.Equal)
	}
	if ctx.Err() == nil {
		m.away = err != nil
	}
	close(m.passed)
	m.passed = make(chan struct{})
	return err
}

// begin says what the pass is for, and makes a batch of the pending charges if they are due.
func (m *Meter) begin(now time.Time, closing bool) (req request, sealed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	b := &m.book
	budgeted := len(m.policy.FleetLimits()) > 0 ||
		slices.ContainsFunc(b.Pending, func(c spend.Charge) bool { return len(m.limitsOf(c.Agent)) > 0 })
	due := budgeted || closing || len(m.book.Halts) > 0 || now.Sub(m.wroteAt).Abs() >= min(writeEvery, m.policy.BeatInterval)
	if sealed = due && len(b.Sending) == 0 && len(b.Pending) > 0; sealed {
		n := min(len(b.Pending), maxBatch)
		b.Batch, b.Sending, b.Pending = random.ID(), b.Pending[:n:n], b.Pending[n:]
	}
	maps.DeleteFunc(m.tasks, func(_ string, t *servedTask) bool { return !m.away && now.Sub(t.usedAt) > idleAfter })

	req = request{served: maps.Clone(m.tasks), halts: maps.Clone(m.book.Halts), announce: !m.announced, limits: m.limits}
	agents, tasks := slices.Clone(m.agents), slices.AppendSeq(slices.Collect(maps.Keys(m.tasks)), maps.Keys(m.book.Halts))
	for _, c := range b.Sending {
		agents, tasks = append(agents, c.Agent), append(tasks, c.Task)
	}
	slices.Sort(agents)
	slices.Sort(tasks)
	req.agents = slices.Compact(agents)
	req.tasks = slices.DeleteFunc(slices.Compact(tasks), func(id string) bool { return id == "" })
	return req, sealed
}

// maxBatch keeps each write small after a long outage.
const maxBatch = 500

// parts reads the receipt first, so that a batch which it shows is in all the totals too.
func (m *Meter) parts(req request, r *reading) []records.Part {
	problems := []string{records.BudgetSpentKey(records.FleetSubject)}
	for _, agent := range req.agents {
		problems = append(problems, records.BudgetSpentKey(agent))
	}
	instance := ""
	if req.announce {
		instance = m.instance
	}
	return []records.Part{
		records.One(&r.receipt, m.book.ID), records.Some(&r.problems, driver.Select{Keys: problems}),
		records.Some(&r.agents, driver.Select{Keys: records.Keys(req.agents)}), r.shares.Part(),
		records.BareTasks(&r.tasks, req.tasks), records.One(&r.instance, instance),
	}
}

// learn replaces the totals with the store's, and adds what the store lacks.
func (m *Meter) learn(view records.View, req request, r *reading, began time.Time) {
	b := &m.book
	if r.receipt.Batch == b.Batch {
		b.Sending = nil
	}
	before := book{Agents: b.Agents, Fleet: b.Fleet}
	b.Agents, b.Fleet = make(map[string]standing, len(r.agents)), r.shares.Total(view.Now)
	b.Ahead = view.Now.Sub(wallClock())
	for i := range r.agents {
		if s := (standing{r.agents[i].Brake, r.agents[i].Spent.AsOf(view.Now)}); s != (standing{}) {
			b.Agents[r.agents[i].Name] = s
		}
	}
	stored := map[string]spend.Spent{}
	for i := range r.tasks {
		stored[r.tasks[i].ID] = r.tasks[i].Spent
	}
	for id, task := range req.served {
		task.spent, task.read = stored[id], true
	}
	for _, c := range slices.Concat(b.Sending, b.Pending) {
		if m.tasks[c.Task] != req.served[c.Task] {
			c.Task = "" // its total was not replaced above, so it already includes this charge
		}
		m.count(c)
	}
	if m.policy != view.Policy || before.Fleet != b.Fleet || !maps.Equal(before.Agents, b.Agents) {
		timing.Wake(m.unsaved)
	}
	m.policy, m.readAt = view.Policy, began
}

func (m *Meter) write(tx *records.Tx, req request, r *reading) {
	tasks := make(map[string]*records.Task, len(r.tasks))
	for i := range r.tasks {
		tasks[r.tasks[i].ID] = &r.tasks[i]
	}
	if len(m.book.Sending) > 0 {
		tx.Acknowledge(&r.receipt, m.book.Batch)
		tx.Charge(m.book.Sending, records.Accounts{
			Agents: r.agents, Tasks: tasks, Shares: &r.shares, Writer: m.book.ID, Limits: m.ownLimits, Problems: r.problems,
		})
	}
	for id, h := range req.halts {
		// A turn with no token serves the claim that was held at its halt. The margin is for the skew between the clocks.
		if task := tasks[id]; task != nil && (h.Token != 0 || !task.ClaimedAt.After(h.At.Add(timing.Tick/4))) {
			h.Token = cmp.Or(h.Token, task.Token)
			tx.Halt(task, h.Halt)
		}
	}
	if r.instance.Exists() {
		r.instance.Budgets = req.limits
		tx.Save(&r.instance)
	}
}
