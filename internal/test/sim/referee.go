package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// referee keeps its own account of the fleet, from the writes that it sees land.
// It shares no rule with the product. Its methods are called with the world's lock held.
type referee struct {
	policy    *policy.Policy
	ledger    map[string]*entry
	agents    map[string]*standing
	holders   map[string][]string // of each role that has moved, by epoch
	pinned    map[string]bool
	mentioned map[string]bool // the subjects of all events

	outages    []time.Time // when each began
	absences   []absence
	gaps       []absence // each from the last pass before it
	passedAt   time.Time
	monitorHit bool
	holdFrom   time.Time // zero outside a hold
	holdEnded  time.Time
}

// absence is an outage of the store, or a sleep of the host.
type absence struct{ from, until time.Time }

func (w *world) beginAbsence() {
	w.outages, w.absences = append(w.outages, w.now()), append(w.absences, absence{w.now(), forever()})
}

func (w *world) endAbsence() {
	for i := range w.absences {
		if w.absences[i].until.After(w.now()) {
			w.absences[i].until = w.now()
		}
	}
}

// entry is what is known of a task.
type entry struct {
	status     string
	queue      string
	token      int64
	claimID    string
	attempts   int64
	handled    int64 // the latest token that a handler got
	owner      *process
	claimedAt  time.Time
	activeAt   time.Time
	waiting    bool
	missedAt   time.Time  // the end of the first pass that should have released it
	failedBy   []*process // since it last had all its attempts
	failedAt   time.Time  // zero unless its last claim ended with its owner's error
	allowed    allowance
	checkpoint mark
	saved      mark // the latest checkpoint that was acknowledged
	result     string
}

// standing is what is known of an agent.
type standing struct {
	beatAt, activeAt time.Time
	mode             fleet.Mode
	dead             bool
	missedAt         time.Time // the end of the first pass that should have declared it dead
}

func newReferee(p *policy.Policy) referee {
	return referee{
		policy: p, ledger: map[string]*entry{}, agents: map[string]*standing{},
		holders: map[string][]string{}, pinned: map[string]bool{}, mentioned: map[string]bool{},
	}
}

func (w *world) broke(promise int, format string, args ...any) {
	w.fail("promise %d: %s", promise, fmt.Sprintf(format, args...))
}

func (r *referee) agent(name string) *standing {
	if r.agents[name] == nil {
		r.agents[name] = &standing{mode: fleet.Active}
	}
	return r.agents[name]
}

func (w *world) sawBeat(by *process, beat driver.Beat) {
	by.beatAt, by.beatByTimer = w.now(), time.Now()
	for _, name := range beat.Agents {
		a := w.agent(name)
		a.beatAt, a.missedAt = by.beatAt, time.Time{}
	}
}

func (w *world) sawClaim(by *process, id string, props driver.Props) {
	e, token, agent := w.ledger[id], props[driver.Token].(int64), by.agents[0]
	w.agent(agent).activeAt = w.now()
	if props[driver.ClaimID] == e.claimID {
		// A repeat, after a lost reply, or a first try that lands late. It has to leave the task as it is.
		if props[driver.Status] != e.status || token != e.token {
			w.broke(1, "a repeated claim found %s %s with token %d, and left it %s with %d",
				id, e.status, e.token, props[driver.Status], token)
		}
		return
	}
	w.note("%s claims %s with token %d", by.id, id, token)
	if e.status != driver.Pending || token <= e.token {
		w.broke(1, "%s was handed out while %s, with token %d after %d", id, e.status, token, e.token)
	}
	holders := w.holders[e.queue]
	serves := e.queue == agent || e.queue == limits.Pool || holders != nil && holders[len(holders)-1] == agent
	last := e.attempts == int64(w.policy.MaxAttempts-1)
	if !serves && (!last || !slices.Contains(w.policy.Agents[e.queue].Standby, agent)) {
		w.broke(6, "%s took %s without holding the role of %s", agent, id, e.queue)
	}
	if last {
		w.sawLastAttempt(by, id, e)
	}
	e.waiting, e.failedAt, e.missedAt = false, time.Time{}, time.Time{}
	e.status, e.token, e.owner, e.activeAt = driver.InProgress, token, by, w.now()
	e.claimID, e.claimedAt, e.allowed = props[driver.ClaimID].(string), e.activeAt, allowance{}
}

func (w *world) sawCommit(by *process, commit driver.Commit) {
	for _, c := range commit.Changes {
		switch {
		case c.Kind == driver.Task && c.Delete:
			delete(w.ledger, c.Key)
		case c.Kind == driver.Task && c.Set[driver.ClaimID] != nil:
			w.sawClaim(by, c.Key, c.Set)
		case c.Kind == driver.Task:
			w.sawTask(by, c)
		case c.Kind == driver.Agent:
			w.sawAgent(c)
			if a := w.agents[c.Key]; a != nil && by != nil && by.kind != monitor { // a pass may lose to its host's spending
				a.missedAt = time.Time{}
			}
		case c.Kind == driver.Instance && c.Set["exited_at"] != nil && by != nil && by.kind == embedded:
			w.sawOwnExit(by, c.Set)
		case c.Kind == driver.Role:
			w.sawRole(c)
		case c.Kind == driver.Event && !c.Delete:
			w.sawEvent(c.Set)
		}
	}
	for _, c := range commit.Changes {
		if at, passed := c.Set["passed_at"].(time.Time); passed {
			w.passedAt = at
		}
	}
}

func (w *world) sawTask(by *process, c driver.Change) {
	if w.ledger[c.Key] == nil {
		w.ledger[c.Key] = &entry{}
	}
	e := w.ledger[c.Key]
	owns := func(m mark) bool { return e.status == driver.InProgress && e.owner == by && e.token == m.token }
	if text, ok := c.Set["checkpoint"].(string); ok {
		next := parseMark(text)
		if !owns(next) || next.strides < e.saved.strides {
			w.broke(2, "%s replaced the checkpoint of %s, %q, with %q while it was %s under token %d",
				by.id, c.Key, e.checkpoint, next, e.status, e.token)
		}
		e.checkpoint = next
	}
	if len(c.Stamp) > 0 {
		e.activeAt, e.missedAt = w.now(), time.Time{}
	}
	if seconds, declares := c.Set["lubdub_declared_seconds"].(float64); declares { // perhaps late, after the host has slept
		e.allowed.atMost = latest(e.allowed.atMost, w.now().Add(time.Duration(seconds*float64(time.Second))))
	}
	if what, changes := c.Set["lubdub_waiting_for"]; changes {
		w.sawWait(c.Key, e, what != nil)
	}
	if attempts, ok := c.Set["attempts"].(int64); ok {
		switch e.attempts = attempts; {
		case attempts == 0:
			e.failedBy = nil
		case e.owner != nil:
			if e.failedBy = append(e.failedBy, e.owner); by == e.owner && by.failsAll {
				e.failedAt = w.now()
			}
		}
	}
	if _, cleared := c.Set[driver.ClaimID]; cleared { // a claim that is repeated from now on is a new one
		e.claimID = ""
	}
	if queue, ok := c.Set[driver.QueueName].(string); ok {
		e.queue = queue
	}
	status, changes := c.Set[driver.Status].(string)
	switch {
	case !changes:
		return
	case status == string(fleet.Completed):
		e.result, _ = c.Set["results"].(string)
		if w.note("%s completes %s", by.id, c.Key); !owns(parseMark(e.result)) {
			w.broke(1, "%s completed %s with %q while it was %s under token %d", by.id, c.Key, e.result, e.status, e.token)
		}
	case e.status == string(fleet.Completed):
		w.broke(2, "%s was completed, and is now %s", c.Key, status)
	case e.owner != nil && by != nil && by.kind == monitor:
		w.sawRelease(c.Key, e)
	default:
		w.note("%s is %s", c.Key, status)
	}
	if token, ok := c.Set[driver.Token].(int64); ok {
		e.token = token
	}
	e.status, e.owner = status, nil
}

func (w *world) sawAgent(c driver.Change) {
	a := w.agent(c.Key)
	if c.Delete {
		delete(w.agents, c.Key)
	}
	if len(c.Stamp) > 0 {
		a.activeAt = w.now()
	}
	if mode, ok := c.Set["lubdub_mode"].(string); ok {
		a.mode, a.missedAt = fleet.Mode(mode), time.Time{}
	}
	if status, changes := c.Set[driver.Status]; changes {
		if a.dead = status == "dead"; a.dead {
			w.sawDeath(c.Key, c.Facts)
		}
	}
}

func (w *world) sawRole(c driver.Change) {
	if w.pinned[c.Key] && failsBack(c) {
		w.broke(6, "the role of %s failed back, though an operator had pinned it", c.Key)
	}
	if pinned, changes := c.Set["manual"].(bool); changes {
		w.pinned[c.Key] = pinned
	}
	holder, moves := c.Set[driver.Holder].(string)
	epoch, raised := c.Set["epoch"].(int64)
	if !moves && !raised {
		return
	}
	if w.holders[c.Key] == nil {
		w.holders[c.Key] = []string{c.Key}
	}
	if want := int64(len(w.holders[c.Key])); !moves || epoch != want {
		w.broke(6, "the role of %s went to %q in epoch %d, and the next epoch is %d", c.Key, holder, epoch, want)
	}
	w.holders[c.Key] = append(w.holders[c.Key], holder)
}

func (w *world) sawEvent(e driver.Props) {
	w.note("event %s %s %s (%s): %s", e["code"], e["change"], e["subject"], e["severity"], e["detail"])
	w.mentioned[e["subject"].(string)] = true
	switch at := e[driver.At].(time.Time); {
	case e["code"] == string(fleet.CodeBlindGap):
		if w.gaps = append(w.gaps, absence{w.passedAt, at}); len(w.outages) == 0 && !w.monitorHit {
			w.broke(5, "a grace was given, though neither the store nor a monitor has failed")
		}
	case e["code"] != string(fleet.CodeFleetSilent):
	case e["change"] == string(fleet.Opened):
		w.holdFrom = at
	case e["change"] == string(fleet.Resolved):
		w.holdFrom, w.holdEnded = time.Time{}, w.now()
	}
}
