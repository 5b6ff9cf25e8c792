package records

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/rollup"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// FleetShare is a part of what the whole fleet has spent. There are several, so that hosts seldom write the same one.
type FleetShare struct {
	stored
	Key   string
	Spent spend.Totals `stored:"spent,omitzero"`
}

func (s *FleetShare) identity() (driver.Kind, *string) { return driver.Meta, &s.Key }

// FleetShares are all the parts of the fleet's spending.
type FleetShares [8]FleetShare

// Part is the read that fills s.
func (s *FleetShares) Part() Part {
	keys := make([]string, len(s))
	for i := range keys {
		keys[i] = "spent/" + strconv.Itoa(i)
	}
	return Part{[]driver.Select{{Kind: driver.Meta, Keys: keys}}, func(found [][]driver.Record) {
		for i, key := range keys {
			pick(&s[i], key, found[0])
		}
	}}
}

// Total returns what the fleet has spent.
func (s *FleetShares) Total(now time.Time) (total spend.Totals) {
	for i := range s {
		if !s[i].Spent.At.IsZero() {
			total = total.Plus(s[i].Spent.AsOf(now))
		}
	}
	return total
}

// of returns the share that a writer adds to.
func (s *FleetShares) of(writer string) *FleetShare {
	return &s[crc32.ChecksumIEEE([]byte(writer))%uint32(len(s))]
}

// Receipt names the last charges that a host has stored, so that it adds nothing when it repeats a write whose reply was lost.
// It is kept, and pruned, among the Rollups.
type Receipt struct {
	stored
	Key   string
	Span  Span      `stored:"span"`
	From  time.Time `stored:"from"`
	Batch string    `stored:"batch,omitzero"`
}

func (r *Receipt) identity() (driver.Kind, *string) { return driver.Rollup, &r.Key }

const receipts Span = "receipt"

// Acknowledge stores the receipt of a batch.
func (tx *Tx) Acknowledge(r *Receipt, batch string) {
	r.Span, r.From, r.Batch = receipts, tx.Now, batch
	tx.Save(r)
}

// Accounts are the records that charges are added to, as read.
type Accounts struct {
	Agents   []Agent          // one for each that is charged
	Tasks    map[string]*Task // those that are still there
	Shares   *FleetShares
	Problems []Problem // under their BudgetSpentKey

	// Writer names the host, and Limits returns its own for an agent.
	Writer string
	Limits func(agent string) []spend.Limit
}

// BudgetSpentKey is the key of the problem that a subject's budget is spent.
func BudgetSpentKey(subject string) string { return ProblemKey(fleet.CodeBudgetSpent, subject) }

// Charge stores what calls have cost, and tells of each budget that they use up.
func (tx *Tx) Charge(charges []spend.Charge, to Accounts) {
	share, byAgent := to.Shares.of(to.Writer), map[string][]spend.Charge{}
	before, _ := tx.FleetOverspending(to.Shares.Total(tx.Now))
	for _, c := range charges {
		if c.At.After(tx.Now) { // a host's idea of the store's time is only close
			c.At = tx.Now
		}
		share.Spent, byAgent[c.Agent] = share.Spent.AsOf(tx.Now).Plus(c.Spent.At(c.At)), append(byAgent[c.Agent], c)
	}
	tx.Save(share)
	after, _ := tx.FleetOverspending(to.Shares.Total(tx.Now))
	tx.tellIfSpent(before, after, to.Problems)

	for i := range to.Agents {
		if a := &to.Agents[i]; byAgent[a.Name] != nil {
			tx.chargeAgent(a, byAgent[a.Name], to)
		}
	}
}

func (tx *Tx) chargeAgent(a *Agent, charges []spend.Charge, to Accounts) {
	before, _ := tx.Overspending(a, to.Limits(a.Name))
	var rows []rollup.Row
	for _, c := range charges {
		a.Spent = a.Spent.AsOf(tx.Now).Plus(c.Spent.At(c.At))
		rows = append(rows, rollup.Row{Model: c.Model, At: c.At, Counts: rollup.Counts{
			Spent: c.Spent, Cached: c.Cached, CacheWrite: c.CacheWrite, Output: c.Output, UnpricedTokens: c.UnpricedTokens,
		}})
		if t := to.Tasks[c.Task]; t != nil {
			t.charge(c.Token, c.Spent)
			tx.Save(t)
			rows = append(rows, rollup.Row{Task: t.ID, At: c.At, Counts: rollup.Counts{Spent: t.Spent}})
		}
	}
	if after, _ := tx.Overspending(a, to.Limits(a.Name)); tx.tellIfSpent(before, after, to.Problems) {
		rows = append(rows, rollup.Row{At: tx.Now, Counts: rollup.Counts{BudgetsSpent: 1}})
	}
	tx.addRows(a, rows...)
	tx.SaveAgent(a)
}

// tellIfSpent opens BUDGET_SPENT without waiting for a monitor, whose next pass may come after the hour is over.
func (tx *Tx) tellIfSpent(before, after Finding, open []Problem) bool {
	if after.Code != fleet.CodeBudgetSpent || before.Code == after.Code && before.Facet == after.Facet {
		return false
	}
	problem := &Problem{}
	if i := slices.IndexFunc(open, func(p Problem) bool { return p.Key == BudgetSpentKey(after.Subject) }); i >= 0 {
		problem = &open[i]
	}
	tx.Raise(problem, after)
	tx.Redispatch()
	return true
}

// charge adds to what the task and one of its attempts have cost. A token of 0 is its latest attempt.
func (t *Task) charge(token int64, spent spend.Spent) {
	attempts := t.Attempted()
	switch {
	case token != 0:
	case t.Status == fleet.InProgress || len(attempts) == 0:
		token = t.Token
	default:
		token = attempts[len(attempts)-1].Token
	}
	t.Spent, t.Costs = t.Spent.Plus(spent), with(t.Costs, token, t.Costs[token].Plus(spent))
	t.CostUSD = (spend.Dollars(t.CostUSD) + spent.Cost).USD()
	maps.DeleteFunc(t.Costs, func(of int64, _ spend.Spent) bool {
		return of != t.Token && !slices.ContainsFunc(attempts, func(a Attempt) bool { return a.Token == of })
	})
}

// Gauges measures an agent's own budgets for an hour, a day and a month. extra are those of its processes.
func (v View) Gauges(a *Agent, extra []spend.Limit) []spend.Gauge {
	return spend.Gauges(append(v.Policy.Limits(a.Name), extra...), a.Spent, false, v.Now)
}

// fleetGauges measures the fleet's.
func (v View) fleetGauges(spent spend.Totals) []spend.Gauge {
	return spend.Gauges(v.Policy.FleetLimits(), spent, true, v.Now)
}

// BudgetsOf lists, by agent and each once, the limits that instances have of their own.
func BudgetsOf(instances []Instance) map[string][]spend.Limit {
	limits := map[string][]spend.Limit{}
	for i := range instances {
		for _, agent := range instances[i].Agents {
			for _, limit := range slices.Concat(instances[i].Budgets[""], instances[i].Budgets[agent]) {
				if !slices.Contains(limits[agent], limit) {
					limits[agent] = append(limits[agent], limit)
				}
			}
		}
	}
	return limits
}

// Overspending returns the problem that an agent's spending calls for, if any.
func (v View) Overspending(a *Agent, extra []spend.Limit) (Finding, bool) {
	gauges := v.Gauges(a, extra)
	if len(gauges) > 0 || len(v.Policy.FleetLimits()) > 0 {
		return budgetFinding(a.Name, gauges)
	}
	spent := a.Spent.In(spend.Hour, v.Now)
	spent.Unpriced = 0 // a local model may well be free
	if v.Policy.SpendWarn.Fill(spent) < 1 {
		return Finding{}, false
	}
	return Finding{Code: fleet.CodeSpendHigh, Severity: fleet.Warning, Subject: a.Name, Detail: fmt.Sprintf(
		"it has spent %s in this hour, and no budget limits it. See `lubdub spend`. To stop it: lubdub agent stop %s",
		v.Policy.SpendWarn.Used(spent), human.Quote(a.Name))}, true
}

// FleetOverspending is Overspending for the fleet's budgets.
func (v View) FleetOverspending(spent spend.Totals) (Finding, bool) {
	return budgetFinding(FleetSubject, v.fleetGauges(spent))
}

func budgetFinding(subject string, gauges []spend.Gauge) (Finding, bool) {
	worst, found := spend.Worst(gauges)
	if !found || worst.Filled() < spend.WarnAt {
		return Finding{}, false
	}
	f := Finding{
		Code: fleet.CodeSpendHigh, Severity: fleet.Warning, Subject: subject,
		Facet:  string(worst.Per) + " until " + worst.Until.Format(time.RFC3339),
		Detail: fmt.Sprintf("%s, with %s. See `lubdub spend`", worst, worst.Used(worst.Spent)),
	}
	if worst.Full() {
		f.Code, f.Severity = fleet.CodeBudgetSpent, fleet.Critical
		f.Detail += ". Until then, or until the budget is raised, turns are aborted and tasks wait"
	}
	return f, true
}

// Budgets lists how the fleet's budgets and those of the agents stand, fullest first.
func (v View) Budgets(agents []Agent, instances []Instance, fleetSpent spend.Totals) []fleet.Budget {
	budgets := []fleet.Budget{}
	add := func(agent string, gauges []spend.Gauge) {
		for _, g := range gauges {
			b := fleet.Budget{Agent: agent, Period: string(g.Per), Fill: g.Filled(), Until: g.Until}
			if b.Unit, b.Limit, b.Spent = "usd", g.Money.USD(), g.Spent.Charged().USD(); g.Tokens > 0 {
				b.Unit, b.Limit, b.Spent = "tokens", float64(g.Tokens), float64(g.Spent.Tokens)
			}
			budgets = append(budgets, b)
		}
	}
	add("", v.fleetGauges(fleetSpent))
	extra, known := BudgetsOf(instances), map[string]bool{}
	for i := range agents {
		if known[agents[i].Name] = true; agents[i].Mode() != fleet.Retired {
			add(agents[i].Name, v.Gauges(&agents[i], extra[agents[i].Name]))
		}
	}
	for name := range v.Policy.Agents {
		if !known[name] {
			add(name, v.Gauges(&Agent{Name: name}, extra[name]))
		}
	}
	slices.SortStableFunc(budgets, func(a, b fleet.Budget) int {
		return cmp.Or(cmp.Compare(b.Fill, a.Fill), cmp.Compare(a.Agent, b.Agent))
	})
	return budgets
}

// BudgetedInstances reads, for [BudgetsOf], the open instances that have limits of their own.
func BudgetedInstances(into *[]Instance) Part {
	i := &Instance{}
	needed := namesOf(i, &i.Budgets, &i.Open, &i.Agents)
	return Some(into, driver.Select{Only: needed, Where: []driver.Cond{
		driver.Is(driver.Open, true), {Field: needed[0], Op: driver.Present},
	}})
}
