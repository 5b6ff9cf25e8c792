package driver

import (
	"context"
	"time"
)

// Prober is a store that can answer reads while it refuses writes, and knows something of that.
// Silence proves nothing about an agent whose beats could not be stored.
type Prober interface {
	// LastOutage finds out whether a beat for the agents would be stored now and, if so,
	// when one last would not have been. It changes nothing. Agents are sorted.
	LastOutage(ctx context.Context, agents []string) (Outage, error)
}

// Outage is a time in which a store took no writes. The zero value is none that it knows of.
type Outage struct {
	Refusal error // why it takes none now, with a hint; nil if it does

	Event string    // what it did, such as "restarted"
	Ended time.Time // by the store's clock
}

// LockPatience is how long LastOutage waits for a lock before it calls it held.
const LockPatience = 3 * time.Second
