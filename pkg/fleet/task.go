package fleet

import "time"

// Task is a unit of work. Its stored tags are the graph's property names.
type Task struct {
	ID          string     `json:"id" stored:"id"`
	Type        string     `json:"type,omitempty" stored:"type,omitzero"`
	Description string     `json:"description" stored:"description"`
	Status      TaskStatus `json:"status" stored:"status"`
	Priority    Priority   `json:"priority,omitempty" stored:"priority,omitzero"`
	Project     string     `json:"project,omitempty" stored:"project,omitzero"`
	AssignedTo  string     `json:"assigned_to,omitempty" stored:"assigned_to,omitzero"` // empty: anyone
	DelegatedBy string     `json:"delegated_by,omitempty" stored:"delegated_by,omitzero"`
	ClaimedBy   string     `json:"claimed_by,omitempty" stored:"claimed_by,omitzero"`

	CreatedAt   time.Time `json:"created_at,omitzero" stored:"created_at,omitzero"`
	ClaimedAt   time.Time `json:"claimed_at,omitzero" stored:"claimed_at,omitzero"`
	CompletedAt time.Time `json:"completed_at,omitzero" stored:"completed_at,omitzero"`
	// NotBefore is when the delay of a pending task ends.
	NotBefore time.Time `json:"not_before,omitzero" stored:"lubdub_not_before,omitzero"`

	Results      string `json:"results,omitempty" stored:"results,omitzero"`
	ErrorMessage string `json:"error_message,omitempty" stored:"error_message,omitzero"`

	// Token rises with every claim and every release. Only its present value can change the task.
	Token int64 `json:"token" stored:"token"`
	// Attempts counts the attempts that errors, crashes, hangs and timeouts have used up.
	Attempts int `json:"attempts" stored:"attempts"`

	Step          string    `json:"step,omitempty" stored:"step,omitzero"`
	StepStartedAt time.Time `json:"step_started_at,omitzero" stored:"step_started_at,omitzero"`
	Checkpoint    string    `json:"checkpoint,omitempty" stored:"checkpoint,omitzero"`

	// TimeoutSeconds overrides the agent's timeout.
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" stored:"timeout_seconds,omitzero"`

	// CostUSD is what the model calls of all its attempts have cost, as far as they were reported and have a price.
	CostUSD float64 `json:"cost_usd,omitempty" stored:"lubdub_cost_usd,omitzero"`

	// History lists the attempts that have ended, oldest first: the first that failed, and the latest.
	// Only a task that was asked for by its id has it.
	History []Attempt `json:"history,omitempty"`
	// OmittedAttempts counts those that History has no room for.
	OmittedAttempts int `json:"omitted_attempts,omitempty" stored:"lubdub_omitted_attempts,omitzero"`
}

// Attempt is one agent's hold on a task, from the claim to its end.
type Attempt struct {
	Agent     string    `json:"agent"`
	Instance  string    `json:"instance,omitempty"`
	Host      string    `json:"host,omitempty"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// Outcome is success, error, crash, hang, loop, timeout, or returned if the task was not at fault.
	Outcome string `json:"outcome,omitempty"`
	Error   string `json:"error,omitempty"`
	Step    string `json:"step,omitempty"`   // the last that was reported
	Output  string `json:"output,omitempty"` // the end of what the work printed, if its owner kept that

	CostUSD float64 `json:"cost_usd,omitempty"`
	Tokens  int64   `json:"tokens,omitempty"`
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
	// LateStatus and LateAt tell of a completion that came after the timeout, and so left Status as it was.
	LateStatus TaskStatus `json:"late_status,omitempty"`
	LateAt     time.Time  `json:"late_at,omitzero"`
}
