package records

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/wake"
)

// StoredPolicy is the fleet file, as applied.
type StoredPolicy struct {
	stored
	Key      string
	Revision string `stored:"revision,omitzero"`
	Document string `stored:"document,omitzero"`
}

func (p *StoredPolicy) identity() (driver.Kind, *string) { return driver.Meta, &p.Key }

// Revisions reads what every decision needs: the Dispatch, and the policy without its document.
func Revisions(dispatch *Dispatch, current *StoredPolicy) Part {
	meta := driver.Select{Kind: driver.Meta, Keys: []string{driver.PolicyKey, driver.DispatchKey}, Omit: []string{"document"}}
	return Part{[]driver.Select{meta}, func(found [][]driver.Record) {
		pick(dispatch, driver.DispatchKey, found[0])
		pick(current, driver.PolicyKey, found[0])
	}}
}

// Parse returns the policy. store names where it was read, for an error.
func (p *StoredPolicy) Parse(store string) (*driver.VersionedPolicy, error) {
	if p.Document == "" {
		return &driver.VersionedPolicy{Policy: policy.Default(), Version: p.Revision}, nil
	}
	loaded, err := policy.Load([]byte(p.Document))
	if err != nil {
		return nil, errs.New(driver.ErrMisconfigured, "cannot use %s: %w", store, err)
	}
	return &driver.VersionedPolicy{Policy: loaded, Version: p.Revision}, nil
}

// SetPolicy replaces the stored policy, and reports whether it differed.
func (tx *Tx) SetPolicy(current *StoredPolicy, document []byte) bool {
	if current.Document == string(document) {
		return false
	}
	current.Document, current.Revision = string(document), random.ID()
	tx.Save(current)
	tx.Redispatch()
	return true
}

// Dispatch is what every claimer shares.
type Dispatch struct {
	stored
	Key       string
	Revision  string    `stored:"revision,omitzero"`
	ScannedAt time.Time `stored:"scanned_at,omitzero"` // the last look for other programs' tasks
	// SweepAt is when that look is next at every pending task. Until then it is only at new ones.
	SweepAt time.Time `stored:"sweep_at,omitzero"`
	// TokenFloor is the highest token of any pruned task. New tasks start there, so that no token of an id is used twice.
	TokenFloor int64 `stored:"token_floor,omitzero"`

	// The processes that wait for work: those counted since CountedFrom, and in the window before.
	CountedFrom   time.Time `stored:"census_at,omitzero"`
	Counted       int       `stored:"counted,omitzero"`
	CountedBefore int       `stored:"counted_before,omitzero"`
}

func (d *Dispatch) identity() (driver.Kind, *string) { return driver.Meta, &d.Key }

// HoldKey is the key of the one Hold.
const HoldKey = "hold"

// Hold exists from when most instances fall silent until that is over.
type Hold struct {
	stored
	Key   string
	Until time.Time `stored:"until,omitzero"`
}

func (h *Hold) identity() (driver.Kind, *string) { return driver.Meta, &h.Key }

// Metric is a value that other programs read.
type Metric struct {
	stored
	Key   string
	Value string `stored:"value"`
}

func (m *Metric) identity() (driver.Kind, *string) { return driver.Metric, &m.Key }

// MuteAll is the key of a Mute on every subject.
const MuteAll = "*"

// Mute keeps the events about a subject from being sent as alerts, for a time.
type Mute struct {
	stored
	Subject string
	From    time.Time `stored:"from,omitzero"`
	Until   time.Time `stored:"until,omitzero"`
}

func (m *Mute) identity() (driver.Kind, *string) { return driver.Mute, &m.Subject }

// Covers reports whether the mute silences subject at a time.
func (m *Mute) Covers(subject string, at time.Time) bool {
	return (m.Subject == MuteAll || m.Subject == subject) && !at.Before(m.From) && at.Before(m.Until)
}

// Crowd is about how many processes wait for work.
func (d *Dispatch) Crowd(now time.Time) int {
	if now.Sub(d.CountedFrom).Abs() >= 2*wake.CountEvery {
		return 0
	}
	return max(d.Counted, d.CountedBefore)
}

// Enrol counts one more waiting process. Each does so once in a window, so the last full window has them all.
func (tx *Tx) Enrol() {
	d := &tx.Dispatch
	switch age := tx.Now.Sub(d.CountedFrom).Abs(); {
	case age >= 2*wake.CountEvery:
		d.CountedFrom, d.Counted, d.CountedBefore = tx.Now, 0, 0
	case age >= wake.CountEvery:
		d.CountedFrom, d.Counted, d.CountedBefore = tx.Now, 0, d.Counted
	}
	d.Counted++
	tx.Save(d, &d.CountedFrom, &d.Counted)
}
