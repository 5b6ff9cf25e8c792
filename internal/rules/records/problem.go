package records

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// FleetSubject is the subject of what concerns no single agent or task.
const FleetSubject = "fleet"

// Problem is an open problem. Resolving it deletes it.
type Problem struct {
	stored
	fleet.Problem
	Key string
	// Facet is the part of the condition whose change is news, as a change of severity is.
	Facet string `stored:"facet,omitzero"`
	// SeenAt is when it was last written. A monitor with an older snapshot leaves it alone.
	SeenAt time.Time `stored:"seen_at,omitzero"`
}

func (p *Problem) identity() (driver.Kind, *string) { return driver.Problem, &p.Key }

// ProblemKey is the key of the problem with a code and a subject.
func ProblemKey(code fleet.Code, subject string) string { return string(code) + "/" + subject }

// Finding is a condition as a rule sees it now.
type Finding struct {
	Code     fleet.Code
	Severity fleet.Severity
	Subject  string
	Detail   string
	Facet    string
}

// Raise opens a problem or changes it, with its event. p is the problem as
// read, or an empty one. A detail that only ages is not news.
func (tx *Tx) Raise(p *Problem, f Finding) {
	change := fleet.Changed
	switch {
	case !p.Exists():
		change, p.Key, p.Since = fleet.Opened, ProblemKey(f.Code, f.Subject), tx.Now
	case p.Severity == f.Severity && p.Facet == f.Facet, p.SeenAt.After(tx.Now):
		return
	}
	p.Code, p.Subject, p.Severity, p.Facet, p.Detail = f.Code, f.Subject, f.Severity, f.Facet, limits.Cut(f.Detail, maxDetail)
	p.SeenAt = tx.Now
	tx.Save(p, &p.Since)
	tx.Record(f.Code, f.Severity, f.Subject, change, f.Detail)
}

// Resolve closes a problem if it is open. The event keeps its severity, so that a filter passes both ends.
func (tx *Tx) Resolve(p *Problem, detail string) {
	if p.Exists() && !p.SeenAt.After(tx.Now) {
		tx.Delete(p, &p.Code, &p.Since)
		tx.Record(p.Code, p.Severity, p.Subject, fleet.Resolved, detail)
		event := &tx.Events[len(tx.Events)-1]
		event.Agent, event.Task = p.Agent, p.Task
	}
}

// Event is an entry of the log.
type Event struct {
	stored
	fleet.Event
	Key string
}

func (e *Event) identity() (driver.Kind, *string) { return driver.Event, &e.Key }

// Notification is a message for an agent.
type Notification struct {
	stored
	fleet.Notification
	// EndedAt starts the retention. Other programs' notifications lack it, and are never pruned.
	EndedAt time.Time `stored:"lubdub_ended_at,omitzero"`
}

func (n *Notification) identity() (driver.Kind, *string) { return driver.Notification, &n.ID }
