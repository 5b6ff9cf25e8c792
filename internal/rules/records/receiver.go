package records

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Receiver is how far one webhook's receiver has been told. Every monitor that sends to it shares the record.
type Receiver struct {
	stored
	// Key is a hash of the URL, which is a secret.
	Key string
	// Cursor is the Seq of the last event that was put in a message or passed over.
	Cursor int64 `stored:"cursor"`
	// Told is the problems that the receiver knows as open, by key, with the severity that it knows.
	Told map[string]fleet.Severity `stored:"told,omitzero"`
	// Stories is what it has been told lately and may happen again, by key.
	Stories map[string]Story `stored:"stories,omitzero"`
	// Outbox is the message that is not yet acknowledged. No other is made until it is.
	Outbox string `stored:"outbox,omitzero"`
	// LeaseUntil is how long the monitor that is sending the Outbox has to itself.
	LeaseUntil time.Time `stored:"lease_until,omitzero"`
	// NotBefore is the end of the rest that the receiver has asked for.
	NotBefore time.Time `stored:"not_before,omitzero"`
	// FailingSince is the first failed try since it last took a message.
	FailingSince time.Time `stored:"failing_since,omitzero"`
	// SeenAt is roughly when a monitor last had the URL.
	SeenAt time.Time `stored:"seen_at,omitzero"`
}

func (r *Receiver) identity() (driver.Kind, *string) { return driver.Receiver, &r.Key }

// Story is a problem that comes and goes, or an action that is repeated.
type Story struct {
	// At is when the problem last came or went, or when the receiver was last told of the action.
	At      time.Time `json:"at"`
	Repeats int       `json:"repeats,omitempty"`
	// Held is the latest action that the receiver has not been told of.
	Held *fleet.Event `json:"held,omitempty"`
}

// SaveReceiver writes r, if no other monitor has changed any of it.
func (tx *Tx) SaveReceiver(r *Receiver) { tx.Save(r, &r.Cursor, &r.Told, &r.Outbox, &r.LeaseUntil) }
