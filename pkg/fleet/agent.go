package fleet

import "time"

// Mode is what an operator has told an agent to do.
type Mode string

// The modes.
const (
	Active   Mode = "active"   // claims work
	Draining Mode = "draining" // finishes what it holds, and is still judged
	Paused   Mode = "paused"   // raises no problem and does not affect the check
	Retired  Mode = "retired"  // its tasks are released and it leaves the reports
)

// Role says who serves an agent's queue.
type Role struct {
	Primary string `json:"primary" stored:"primary"`
	Holder  string `json:"holder" stored:"holder"`
	// Epoch rises each time the holder changes. Use it to fence outside resources.
	Epoch  int64     `json:"epoch" stored:"epoch"`
	Since  time.Time `json:"since,omitzero" stored:"since,omitzero"`
	Reason string    `json:"reason,omitempty" stored:"reason,omitzero"`
	// Manual is true when an operator moved the role; it then stays until one moves it back.
	Manual bool `json:"manual" stored:"manual"`
}

// Cooldown is a rest for an agent, or for one of its models.
type Cooldown struct {
	Agent  string    `json:"agent"`
	Model  string    `json:"model"` // empty: the agent itself
	Reason Reason    `json:"reason"`
	Until  time.Time `json:"until"`
	// Only says in words which processes it holds for, if it spares the others: after a streak or a crash loop.
	Only string `json:"only,omitempty"`
	// Instance is the id of the instance that had the streak.
	Instance string `json:"instance,omitempty"`
}

// Reason is why something cools down. It sets what cools, and for how long.
type Reason string

// The reasons that a failure can name. docs/reference/tasks.md has their ladders.
const (
	ReasonAgentError   Reason = "agent_error"
	ReasonModelError   Reason = "model_error"
	ReasonAgentSilence Reason = "silence_agent_cooldown"
	ReasonModelSilence Reason = "silence_detected"
	ReasonCrashLoop    Reason = "crash_loop"
	ReasonRateLimit    Reason = "rate_limit"
	ReasonAuthFailed   Reason = "auth_failed"
	ReasonOutOfCredits Reason = "credit_exhaustion_out_of_credits"
	ReasonOrgDisabled  Reason = "credit_exhaustion_org_level_disabled"
	ReasonBillingCycle Reason = "billing_cycle_exhausted"
)

// The reasons that only reports give.
const (
	ReasonPersisted Reason = "persisted"          // stored without a reason
	ReasonNoModel   Reason = "no_available_model" // every model of the agent is cooling
)
