// Package agentapi is the protocol between an agent and its host.
//
// [API] has two implementations: package host, which acts on the store, and [Client], which calls a host's socket.
// The Go library, `lubdub work` and the agents' verbs are written on API, and do not know which one they have.
//
// The store is the authority on claims, and the host's memory on turns. Every call is safe to repeat after
// [fleet.ErrUnavailable]. Each side masks the secrets that it knows, since neither knows the other's environment.
package agentapi

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// API is all that an agent does. A call that waits returns how things stand when its time is up.
type API interface {
	// Binding says whom the host serves.
	Binding(ctx context.Context) (socket.Binding, error)
	// Limits returns an agent's thresholds as the host last read them. It does not call the store.
	Limits(ctx context.Context, agent string) (Limits, error)
	// Beat writes a functional heartbeat.
	Beat(ctx context.Context, agent string) error
	PickModel(ctx context.Context, agent, tier string) (string, error)
	Inbox(ctx context.Context, agent string) ([]fleet.Notification, error)
	MarkRead(ctx context.Context, agent string, r ReadRequest) error
	// Role returns a role, and waits for it to leave an epoch.
	Role(ctx context.Context, primary string, q RoleQuery) (fleet.Role, error)

	// Claim tries once for a task. Await returns when it is worth trying again.
	Claim(ctx context.Context, agent string, r ClaimRequest) (ClaimReply, error)
	Await(ctx context.Context, agent string, idle Idle) error
	Progress(ctx context.Context, task string, r ProgressRequest) error
	Complete(ctx context.Context, task string, r CompleteRequest) error
	Fail(ctx context.Context, task string, r FailRequest) error
	HandBack(ctx context.Context, task string, r HandBackRequest) error
	// ClaimState reads a task as its owner sees it, and stamps nothing.
	ClaimState(ctx context.Context, task string, r ClaimStateRequest) (ClaimState, error)
	// Claims finds the claims whose ids begin with prefix, for a process that helps their owner.
	Claims(ctx context.Context, prefix string) ([]Held, error)

	StartRun(ctx context.Context, project string, r StartRunRequest) (fleet.Run, error)
	CompleteRun(ctx context.Context, project string, r CompleteRunRequest) (fleet.Run, error)

	Enqueue(ctx context.Context, r TaskRequest) (QueuedReply, error)
	Delegate(ctx context.Context, r DelegateRequest) (Decision, error)
	// Task returns a task, and waits for it to end.
	Task(ctx context.Context, id string, wait time.Duration) (fleet.Task, error)

	// Report tells of turns. Its reply has every reason to stop: turns to abort, and claims that are lost.
	Report(ctx context.Context, batch activity.Batch) (activity.Reply, error)
}

// MaxWait is the longest that one call can wait.
const MaxWait = time.Minute

// Seconds is a duration on the wire.
type Seconds float64

// SecondsOf converts a duration.
func SecondsOf(d time.Duration) Seconds { return Seconds(d.Seconds()) }

// Duration converts it back.
func (s Seconds) Duration() time.Duration { return human.FromSeconds(float64(s)) }

// Check refuses a duration that is negative or too long. what names it.
func (s Seconds) Check(what string) error {
	if s >= 0 && s <= SecondsOf(human.MaxDuration) {
		return nil
	}
	return errs.Invalidf("the %s of %g seconds is out of range", what, s)
}

// Limits are the parts of the policy by which a worker paces itself.
type Limits struct {
	Infra       Seconds `json:"infra_threshold_seconds"`
	Functional  Seconds `json:"functional_threshold_seconds"`
	Expect      Seconds `json:"expect_seconds"`
	ModelExpect Seconds `json:"model_expect_seconds"`
	ToolExpect  Seconds `json:"tool_expect_seconds"`
	Timeout     Seconds `json:"timeout_seconds"`
	StepWarn    Seconds `json:"step_warn_seconds"`
	RenewWait   Seconds `json:"renew_wait_seconds"`
}

// LimitsOf returns an agent's limits under a policy.
func LimitsOf(p *policy.Policy, agent string) Limits {
	a := p.Agent(agent)
	return Limits{
		Infra: SecondsOf(a.InfraThreshold), Functional: SecondsOf(a.FunctionalThreshold), Expect: SecondsOf(a.Expect),
		ModelExpect: SecondsOf(a.ModelExpect), StepWarn: SecondsOf(p.StepWarn), Timeout: SecondsOf(a.Timeout),
		ToolExpect: SecondsOf(a.ToolExpect), RenewWait: SecondsOf(records.RenewWaitEvery(a)),
	}
}

// LimitsNow asks for an agent's limits. A host that does not answer at once gets the defaults.
func LimitsNow(ctx context.Context, api API, agent string) Limits {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if known, err := api.Limits(ctx, agent); err == nil {
		return known
	}
	return LimitsOf(policy.Default(), agent)
}

// ReadRequest names notifications.
type ReadRequest struct {
	IDs []string `json:"ids" maxItems:"1000" nullable:"false"`
}

// RoleQuery waits up to Wait for a role to leave Epoch.
type RoleQuery struct {
	Epoch int64
	Wait  time.Duration
}

// StartRunRequest records the start of a direct run.
type StartRunRequest struct {
	Agent    string `json:"agent"`
	Loop     int    `json:"loop,omitempty"`
	ID       string `json:"id,omitempty" doc:"A known id changes nothing. Without one, so does a loop that is still running."`
	Instance string `json:"instance,omitempty" doc:"An instance that has beaten. The run ends with it."`
}

// CompleteRunRequest records its end.
type CompleteRunRequest struct {
	Agent    string           `json:"agent"`
	Status   fleet.TaskStatus `json:"status,omitempty" doc:"completed (the default), failed or cancelled."`
	ID       string           `json:"id,omitempty" doc:"The default is the agent's latest unfinished run."`
	TimedOut bool             `json:"timed_out,omitempty" hidden:"true"` // by the caller's clock, which freezes the run
}
