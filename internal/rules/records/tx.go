package records

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Tx collects the changes that were decided on one View. It does no I/O.
type Tx struct {
	View
	Events  []fleet.Event
	changes []driver.Change
	index   map[address]int

	eventKeys []string          // of Events
	agentOf   map[string]string // of each task that it guards
}

type address struct {
	kind driver.Kind
	key  string
}

// NewTx starts an empty Tx.
func NewTx(view View) *Tx { return &Tx{View: view} }

// change returns the one change to a record. The pointer is good until the next call.
func (tx *Tx) change(kind driver.Kind, key string) *driver.Change {
	i, ok := tx.index[address{kind, key}]
	if !ok {
		if tx.index == nil {
			tx.index = map[address]int{}
		}
		i = len(tx.changes)
		tx.index[address{kind, key}] = i
		tx.changes = append(tx.changes,
			driver.Change{Kind: kind, Key: key, Expect: driver.IfExists, Facts: driver.Props{}, Set: driver.Props{}})
	}
	return &tx.changes[i]
}

func (tx *Tx) changeTo(r Record) *driver.Change {
	kind, key := r.identity()
	return tx.change(kind, *key)
}

// Empty reports whether committing would write nothing.
func (tx *Tx) Empty() bool {
	return !slices.ContainsFunc(tx.changes, func(c driver.Change) bool {
		return len(c.Set)+len(c.Stamp) > 0 || c.Delete || c.Unlink || c.Expect.Creates()
	})
}

// Guard requires that r is still there, or still missing, and that the facts are as read.
func (tx *Tx) Guard(r Record, facts ...Field) { tx.guard(r, namesOf(r, facts...)) }

func (tx *Tx) guard(r Record, facts []string) {
	if task, ok := r.(*Task); ok {
		tx.noteAgentOf(task)
	}
	change, raw := tx.changeTo(r), r.origin().raw
	switch {
	case raw != nil:
		change.Expect = driver.Exists
		for _, name := range facts {
			change.Facts[name] = raw[name]
		}
	case !change.Expect.Creates():
		change.Expect = driver.Missing
	}
}

// Save writes what has changed in r, if nobody else has changed the same properties or the facts.
func (tx *Tx) Save(r Record, facts ...Field) {
	changed, names := changedProps(r), namesOf(r, facts...)
	if len(changed) == 0 && r.origin().Exists() {
		return
	}
	tx.guard(r, slices.AppendSeq(names, maps.Keys(changed)))
	change := tx.changeTo(r)
	maps.Copy(change.Set, changed)
	if !r.origin().Exists() {
		change.Expect = driver.New
	}
}

// Put writes r's changes whatever the store holds, creating it if need be. The last writer wins.
func (tx *Tx) Put(r Record) {
	change := tx.changeTo(r)
	maps.Copy(change.Set, changedProps(r))
	if change.Expect == driver.IfExists {
		change.Expect = driver.Either
	}
}

// set writes a field of r whatever the store holds, and leaves r as it is. nil removes it.
func (tx *Tx) set(r Record, field Field, value any) { tx.changeTo(r).Set[nameOf(r, field)] = value }

func (tx *Tx) unset(r Record, fields ...Field) {
	for _, field := range fields {
		tx.set(r, field, nil)
	}
}

// stamp sets fields of r to the store's time of the write.
func (tx *Tx) stamp(r Record, fields ...Field) {
	change := tx.changeTo(r)
	change.Stamp = append(change.Stamp, namesOf(r, fields...)...)
}

// Delete removes r, if the facts are as read.
func (tx *Tx) Delete(r Record, facts ...Field) {
	if r.origin().Exists() {
		tx.Guard(r, facts...)
		tx.changeTo(r).Delete = true
	}
}

// Redispatch makes claimers look again before their next claim. Every change
// to a mode, a cooldown, a role or the policy calls it.
func (tx *Tx) Redispatch() {
	tx.Put(&Dispatch{Key: driver.DispatchKey, Revision: random.ID()})
}

const maxDetail = 8 << 10

// Record adds an event to the log. Its agent and task follow from its subject; see AgentOrTask.
func (tx *Tx) Record(code fleet.Code, severity fleet.Severity, subject string, change fleet.Change, detail string) {
	event := Event{Key: random.ID(), Event: fleet.Event{
		At: tx.Now, Code: code, Severity: severity, Subject: subject, Change: change, Detail: limits.Cut(detail, maxDetail),
	}}
	tx.Save(&event)
	delete(tx.changeTo(&event).Set, driver.Seq) // the store numbers it
	tx.Events, tx.eventKeys = append(tx.Events, event.Event), append(tx.eventKeys, event.Key)
}

// Notify puts a message in an agent's inbox.
func (tx *Tx) Notify(agent, kind, summary, taskID string) {
	n := &Notification{}
	n.ID, n.Agent, n.Type, n.Summary, n.TaskID = random.ID(), agent, kind, summary, taskID
	tx.Save(n)
	tx.stamp(n, &n.CreatedAt, &n.EndedAt) // a completion knows no time
}

// CheckAuthor begins the delegated_by of a task that a custom check has added.
const CheckAuthor = "check:"

// notifyDelegator tells the agent that gave a task of its end, as the code of an adopted graph does and expects.
func (tx *Tx) notifyDelegator(t *Task, kind, how string) {
	const maxSummary = 500
	if t.DelegatedBy != "" && !strings.HasPrefix(t.DelegatedBy, CheckAuthor) {
		tx.Notify(t.DelegatedBy, kind, limits.Cut("task "+t.ID+" "+how, maxSummary), t.ID)
	}
}

// View is the context of one read.
type View struct {
	Now           time.Time
	Policy        *policy.Policy
	PolicyVersion string
	Dispatch      Dispatch
	Missing       bool // nothing has created the store yet
}

// Changes returns what to commit.
func (tx *Tx) Changes() []driver.Change {
	tx.attributeEvents()
	return tx.changes
}
