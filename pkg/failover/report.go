package failover

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Status is the result of a check.
type Status string

// The results.
const (
	StatusOK       Status = "ok"
	StatusWarning  Status = "warning"
	StatusCritical Status = "critical"
	StatusUnknown  Status = "unknown" // the check could not tell; see Report.Error
)

// Report is what a check found. Its JSON is what failover-check --json prints.
type Report struct {
	// Status is the worst of the agents' severities and the fleet's degradation.
	Status    Status    `json:"status"`
	Error     string    `json:"error,omitempty"`
	CheckedAt time.Time `json:"checked_at"`
	// Notes says what, besides the agents' states, bears on Status.
	Notes         []string `json:"notes,omitempty"`
	DegradedCount int      `json:"degraded_count"`
	// MonitorAgeSeconds is the time since a monitor's last pass, or nil if there has been none.
	MonitorAgeSeconds *float64      `json:"monitor_age_seconds"`
	MonitorRunning    bool          `json:"monitor_running"`
	Agents            []AgentReport `json:"agents"`
	// Problems are those that are open, gravest first. They do not count towards Status.
	Problems []fleet.Problem `json:"problems"`
}

// AgentReport is one agent's part of a [Report].
type AgentReport struct {
	Name string `json:"name"`
	Verdict
	// Severity is what the agent adds to the status: nothing, for one, if it is paused.
	Severity fleet.Severity `json:"severity"`

	// An age is nil if the heartbeat is missing.
	InfraAgeSeconds            *float64 `json:"infra_age_seconds"`
	FunctionalAgeSeconds       *float64 `json:"functional_age_seconds"`
	InfraThresholdSeconds      float64  `json:"infra_threshold_seconds"`
	FunctionalThresholdSeconds float64  `json:"functional_threshold_seconds"`

	Mode      fleet.Mode       `json:"mode"`
	Degraded  bool             `json:"degraded"`
	Cooldowns []fleet.Cooldown `json:"cooldowns,omitempty"`
	HeldTasks int              `json:"held_tasks"`
	// Brake says why its turns are aborted and it claims nothing: it is stopped, or a budget is spent, or it loops.
	Brake string `json:"brake,omitempty"`
	// Stopped means that the brake is an operator's, which [Operator.Resume] ends.
	Stopped bool `json:"stopped,omitempty"`
	// ServedBy is the agent that holds this one's role: itself, unless the role has moved.
	ServedBy string `json:"served_by"`
	// Unavailable says why the agent is given no new work or role. It is empty if it is available.
	Unavailable string `json:"unavailable,omitempty"`

	// Activity is what it is doing: the best that any of its work does.
	Activity  Activity         `json:"activity"`
	Turns     []TurnReport     `json:"turns"`
	Instances []InstanceReport `json:"instances"`
	// LostInstances are the latest that crashed or fell silent within a day, oldest first.
	LostInstances []InstanceReport `json:"lost_instances,omitempty"`
}

// Activity is what an agent or a turn is doing.
type Activity string

// The activities.
const (
	Idle    Activity = "idle"
	Working Activity = "working"
	Waiting Activity = "waiting" // for a person, a task or a vendor; or it polls slowly
	Looping Activity = "looping"
	Hung    Activity = "hung"
)

// TurnReport is one of an agent's open turns.
type TurnReport struct {
	ID        string    `json:"id"`
	Instance  string    `json:"instance"`
	Task      string    `json:"task,omitempty"` // whose claim it serves
	Activity  Activity  `json:"activity"`
	Reason    string    `json:"reason"`
	StartedAt time.Time `json:"started_at"`
	// Aborted says why the turn has been told to end, if it has.
	Aborted string `json:"aborted,omitempty"`
}

// InstanceReport says how an agent is doing in one of its processes.
type InstanceReport struct {
	ID      string `json:"id"`
	Host    string `json:"host"`
	PID     int    `json:"pid"` // 0 if no process is watched
	Release string `json:"release"`
	Verdict
}

// Unable returns the report of a check that failed with err.
func Unable(err error) Report {
	return Report{Status: StatusUnknown, Error: errs.Text(err), CheckedAt: time.Now().UTC(), Agents: []AgentReport{},
		Problems: []fleet.Problem{}}
}

func (r *Report) raise(severity fleet.Severity) {
	switch {
	case severity.AtLeast(fleet.Critical):
		r.Status = StatusCritical
	case severity.AtLeast(fleet.Warning) && r.Status == StatusOK:
		r.Status = StatusWarning
	}
}

func ageSeconds(at, now time.Time) *float64 {
	if at.IsZero() {
		return nil
	}
	return new(float64(max(now.Sub(at), 0).Milliseconds()) / 1000)
}
