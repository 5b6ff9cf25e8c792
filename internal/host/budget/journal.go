package budget

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
)

// Journal keeps a Meter's counts for the process that follows it.
type Journal interface {
	// Load returns what was last saved, or nothing.
	Load() []byte
	Save([]byte) error
}

// book is all that a Meter needs to go on without the store. The json tags are the format of its Journal.
type book struct {
	// ID is the key of its receipt.
	ID string `json:"id"`
	// Sending is written under the idempotency key Batch. Neither changes until the store is known to have it.
	Batch   string         `json:"batch,omitzero"`
	Sending []spend.Charge `json:"sending,omitempty"`
	Pending []spend.Charge `json:"pending,omitempty"`
	// Halts are by task, until they are stored.
	Halts map[string]halt `json:"halts"`

	// What the store last said, with the charges above added.
	Agents map[string]standing    `json:"agents"`
	Fleet  spend.Totals           `json:"fleet,omitzero"`
	Tasks  map[string]spend.Spent `json:"tasks,omitempty"`
	// Ahead is how far the store's clock is ahead of this host's.
	Ahead  time.Duration   `json:"ahead"`
	Policy json.RawMessage `json:"policy"`
}

func newBook(id string) book {
	return book{ID: id, Halts: map[string]halt{}, Agents: map[string]standing{}}
}

func (b *book) hasUnstored() bool { return len(b.Sending)+len(b.Pending)+len(b.Halts) > 0 }

type halt struct {
	records.Halt
	At time.Time `json:"at"` // by the store's clock
}

type standing struct {
	Brake records.Brake `json:"brake,omitzero"`
	Spent spend.Totals  `json:"spent,omitzero"`
}

// SetJournal takes over what a Journal has, and keeps it from now on. Call it before Run, and before anything is reported.
func (m *Meter) SetJournal(journal Journal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.journal = journal
	text := journal.Load()
	if len(text) == 0 {
		return
	}
	b := newBook("")
	err := json.NewDecoder(bytes.NewReader(text)).Decode(&b) // the end of a longer, earlier text may follow
	saved, policyErr := policy.Load(b.Policy)
	if err != nil || policyErr != nil || b.ID == "" || b.Agents == nil || b.Halts == nil {
		m.log.Warn("the last process's counts of spending are unreadable; those that it had not stored are lost")
		return
	}
	m.book, m.policy = b, saved
	timing.Wake(m.due) // what it says may be long out of date
	for id, spent := range b.Tasks {
		m.task(id).spent = spent
	}
}

// keepJournal runs beside the passes, which can wait for the store for a long time.
func (m *Meter) keepJournal(ctx context.Context) {
	failures := timing.NewFailureLog(m.log, "spending not kept for a restart", "spending is kept for a restart again")
	for {
		select {
		case <-m.unsaved:
			began := time.Now()
			failures.Note(ctx, m.save())
			// Reports wait while the book is encoded, so a large one is saved less often.
			if took := time.Since(began); took > time.Millisecond {
				timing.Sleep(ctx, min(10*took, 100*time.Millisecond))
			}
		case <-ctx.Done():
			return
		}
	}
}

func (m *Meter) save() error {
	m.saving.Lock()
	defer m.saving.Unlock()
	if text := m.entry(); text != nil {
		return m.journal.Save(text)
	}
	return nil
}

// entry returns the book as the Journal keeps it, or nil if there is nothing to keep.
func (m *Meter) entry() []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.journal == nil || m.readAt.IsZero() && !m.book.hasUnstored() {
		return nil
	}
	b, needed := m.book, *m.policy
	needed.Agents, b.Tasks = map[string]policy.Agent{}, map[string]spend.Spent{}
	for name, agent := range m.policy.Agents {
		if _, own := slices.BinarySearch(m.agents, name); own && agent.Budget != (spend.Budget{}) {
			needed.Agents[name] = policy.Agent{Budget: agent.Budget}
		}
	}
	for id, task := range m.tasks {
		b.Tasks[id] = task.spent
	}
	b.Policy = needed.Document()
	text, _ := json.Marshal(b) // plain data, which cannot fail
	return text
}
