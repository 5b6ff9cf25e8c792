package fleet

import "time"

// Task is a unit of work. Its JSON names are the graph's property names.
type Task struct {
	ID          string     `json:"id"`
	Type        string     `json:"type,omitempty"`
	Description string     `json:"description"`
	Status      TaskStatus `json:"status"`
	Priority    Priority   `json:"priority,omitempty"`
	Project     string     `json:"project,omitempty"`
	AssignedTo  string     `json:"assigned_to,omitempty"` // empty: anyone
	DelegatedBy string     `json:"delegated_by,omitempty"`
	ClaimedBy   string     `json:"claimed_by,omitempty"`

	CreatedAt   time.Time `json:"created_at,omitzero"`
	ClaimedAt   time.Time `json:"claimed_at,omitzero"`
	CompletedAt time.Time `json:"completed_at,omitzero"`

	Results      string `json:"results,omitempty"`
	ErrorMessage string `json:"error_message,omitempty"`

	// Token rises with every claim and every release. Only its present value can change the task.
	Token int64 `json:"token"`
	// Attempts counts the attempts that errors, crashes, hangs and timeouts have used up.
	Attempts int `json:"attempts"`

	Step          string    `json:"step,omitempty"`
	StepStartedAt time.Time `json:"step_started_at,omitzero"`
	Checkpoint    string    `json:"checkpoint,omitempty"`

	// TimeoutSeconds overrides the agent's timeout.
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty"`
}

// TaskStatus is where a task stands. Other programs may store other words,
// and lubdub leaves those tasks alone.
type TaskStatus string

// The statuses that lubdub writes.
const (
	Pending    TaskStatus = "pending"
	InProgress TaskStatus = "in_progress"
	Completed  TaskStatus = "completed"
	Failed     TaskStatus = "failed"
	Cancelled  TaskStatus = "cancelled"

	// Only direct runs have these two.
	Frozen            TaskStatus = "timeout"
	ResetAfterTimeout TaskStatus = "reset_after_timeout"
)

// Priority orders a queue. A word that is not one of these comes last.
type Priority string

// The priorities, first served first.
const (
	PriorityCritical Priority = "critical"
	PriorityHigh     Priority = "high"
	PriorityNormal   Priority = "normal"
	PriorityLow      Priority = "low"
)

// Run is one execution that an orchestrator recorded directly, without a queue.
type Run struct {
	ID             string     `json:"id"`
	Project        string     `json:"project"`
	Agent          string     `json:"agent"`
	Loop           int        `json:"loop"`
	Status         TaskStatus `json:"status"`
	StartedAt      time.Time  `json:"started_at"`
	EndedAt        time.Time  `json:"ended_at,omitzero"`
	FrozenAt       time.Time  `json:"frozen_at,omitzero"`
	ElapsedSeconds float64    `json:"elapsed_seconds"` // so far, while it runs
	TimeoutSeconds float64    `json:"timeout_seconds,omitempty"`
	// Overdue is true for a run past its timeout that nobody has reset, marked as frozen or not yet.
	Overdue bool `json:"overdue"`
}
