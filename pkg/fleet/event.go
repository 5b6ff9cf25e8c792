package fleet

import "time"

// Event is a change in a problem, or an action that was taken.
type Event struct {
	// Seq numbers events in the order in which they were stored.
	Seq      int64     `json:"seq" stored:"seq"`
	At       time.Time `json:"at" stored:"at"`
	Code     Code      `json:"code" stored:"code"`
	Severity Severity  `json:"severity" stored:"severity"`
	Subject  string    `json:"subject" stored:"subject"` // an agent's name, a task's id, a check's name, or "fleet"
	Change   Change    `json:"change" stored:"change"`
	Detail   string    `json:"detail" stored:"detail"`
	// Agent and Task say whom it concerns, if anybody. An event about a task names the agent that held it or was to.
	Agent string `json:"agent,omitempty" stored:"agent,omitzero"`
	Task  string `json:"task,omitempty" stored:"task,omitzero"`
}

// Problem is a condition that holds now. It opens once, may change, and resolves once.
type Problem struct {
	Code     Code      `json:"code" stored:"code"`
	Severity Severity  `json:"severity" stored:"severity"`
	Subject  string    `json:"subject" stored:"subject"`
	Detail   string    `json:"detail" stored:"detail"`
	Since    time.Time `json:"since" stored:"since"`
	// Agent and Task are those of the event that opened it.
	Agent string `json:"agent,omitempty" stored:"agent,omitzero"`
	Task  string `json:"task,omitempty" stored:"task,omitzero"`
}

// Notification is a message in an agent's inbox.
type Notification struct {
	ID        string    `json:"id" stored:"id"`
	Agent     string    `json:"agent" stored:"agent"`
	Type      string    `json:"type" stored:"type"`
	Summary   string    `json:"summary" stored:"summary"`
	TaskID    string    `json:"task_id,omitempty" stored:"task_id,omitzero"`
	Read      bool      `json:"read" stored:"read"`
	CreatedAt time.Time `json:"created_at,omitzero" stored:"created_at,omitzero"`
}

// Change is what an event did.
type Change string

// The changes.
const (
	Opened   Change = "opened"
	Changed  Change = "changed"
	Resolved Change = "resolved"
	Action   Change = "action"
)

// Severity says how much something matters.
type Severity string

// The severities, mildest first. Only verdicts are OK; events and problems are not.
const (
	OK       Severity = "ok"
	Info     Severity = "info"
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

// AtLeast reports whether s is as grave as other. A word that it does not know counts as Critical.
func (s Severity) AtLeast(other Severity) bool { return s.level() >= other.level() }

func (s Severity) level() int {
	switch s {
	case OK:
		return 0
	case Info:
		return 1
	case Warning:
		return 2
	default:
		return 3
	}
}

// Code names a kind of problem or action. Later releases may add codes.
type Code string

// The codes. docs/reference/runbook.md says what to do about each.
const (
	CodeAgentStuck        Code = "AGENT_STUCK"
	CodeAgentDead         Code = "AGENT_DEAD"
	CodeInstanceStuck     Code = "INSTANCE_STUCK"
	CodeInstanceLost      Code = "INSTANCE_LOST"
	CodeWorkMissed        Code = "WORK_MISSED"
	CodeInstancesLow      Code = "INSTANCES_LOW"
	CodeRestarted         Code = "RESTARTED"
	CodeTurnStuck         Code = "TURN_STUCK"
	CodeTurnNudged        Code = "TURN_NUDGED"
	CodeTurnLooping       Code = "TURN_LOOPING"
	CodeTurnAborted       Code = "TURN_ABORTED"
	CodeTurnsFailing      Code = "TURNS_FAILING"
	CodeTaskBouncing      Code = "TASK_BOUNCING"
	CodeTaskOrphan        Code = "TASK_ORPHAN"
	CodeTaskStuck         Code = "TASK_STUCK"
	CodeTaskTimeout       Code = "TASK_TIMEOUT"
	CodeTaskExhausted     Code = "TASK_EXHAUSTED"
	CodeQueueStalled      Code = "QUEUE_STALLED"
	CodeBudgetSpent       Code = "BUDGET_SPENT"
	CodeSpendHigh         Code = "SPEND_HIGH"
	CodeCheck             Code = "CHECK"
	CodeHealthCheckFailed Code = "HEALTH_CHECK_FAILED"
	CodeFailover          Code = "FAILOVER"
	CodeNoStandby         Code = "NO_STANDBY"
	CodeFleetDegraded     Code = "FLEET_DEGRADED"
	CodeFleetSilent       Code = "FLEET_SILENT"
	CodeRecordUnreadable  Code = "RECORD_UNREADABLE"
	CodeClockSkew         Code = "CLOCK_SKEW"
	CodeBlindGap          Code = "BLIND_GAP"
	CodeCooldown          Code = "COOLDOWN"
	CodeMonitorAway       Code = "MONITOR_AWAY"
	CodeAlertsFailing     Code = "ALERTS_FAILING"
	CodeOperator          Code = "OPERATOR"
)
