package fleet

import "time"

// Mute is a time in which no alerts are sent about a subject.
type Mute struct {
	Subject string    `json:"subject" doc:"Empty for every subject."` // empty for every subject
	Until   time.Time `json:"until"`
}
