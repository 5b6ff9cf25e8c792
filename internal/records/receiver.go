package records

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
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
	// Outbox is the message that is not yet acknowledged. No other is made until it is.
	Outbox string `stored:"outbox,omitzero"`
	// LeaseUntil is how long the monitor that is sending the Outbox has to itself.
	LeaseUntil time.Time `stored:"lease_until,omitzero"`
}

func (r *Receiver) identity() (driver.Kind, *string) { return driver.Receiver, &r.Key }

// SaveReceiver writes r, if no other monitor has changed any of it.
func (tx *Tx) SaveReceiver(r *Receiver) { tx.Save(r, &r.Cursor, &r.Told, &r.Outbox, &r.LeaseUntil) }
