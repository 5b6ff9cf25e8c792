package agentapi

import (
	"context"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Fields with the tag hidden are for lubdub's own client, and are left out of the API's document.

// ClaimRequest asks for a task.
type ClaimRequest struct {
	ClaimID  string   `json:"claim_id,omitempty" doc:"New for each task. Repeating it after a lost reply returns the same task."`
	Instance string   `json:"instance,omitempty" empty:"ok" doc:"An instance that has beaten. Its exit releases the claim."`
	Wait     Seconds  `json:"wait_seconds,omitempty" maximum:"60"` // read by ClaimWithin
	Expect   Seconds  `json:"expect_seconds,omitempty" empty:"ok" doc:"How long the agent may be silent after each report."`
	Tier     string   `json:"tier,omitempty" doc:"Claim only while a model of this tier is not cooling."`
	Budget   []string `json:"budget,omitempty" doc:"Limits such as $20/day, beside the fleet file's."`

	// FirstTry says that ClaimID has never been sent, which saves the search for it.
	FirstTry bool `json:"first_try,omitempty" hidden:"true"`
	// NeedsInstance fails with ErrInstanceEnded, rather than have the claim belong to no instance.
	NeedsInstance bool `json:"-"`
}

// ErrInstanceEnded means that the instance for which another process beat is over.
var ErrInstanceEnded = errors.New("the inherited instance has ended")

// ClaimReply has the task, or says why there is none.
type ClaimReply struct {
	Task    *fleet.Task `json:"task"`
	Model   string      `json:"model,omitempty"`
	Timeout float64     `json:"timeout_seconds,omitempty" doc:"How long the work may take: the task's limit, else the agent's."`
	Reason  string      `json:"reason,omitempty" doc:"Why the task is null."`

	Serial  int64 `json:"serial,omitempty" hidden:"true"`
	NoModel bool  `json:"no_model,omitempty" hidden:"true"` // that is the reason
	Idle    Idle  `json:"idle,omitzero" hidden:"true"`
}

// Idle is what a claim that found nothing leaves to wait for. It changes nothing to wait, so a hung caller shows.
type Idle struct {
	// Revision is the dispatch revision that the claim read. Another ends the wait, and so does a task in one of Queues.
	Revision string   `json:"revision,omitempty"`
	Queues   []string `json:"queues,omitempty"`
	// Limit is when to claim again in any case: for the next heartbeat, or because a cooldown ends.
	Limit Seconds `json:"limit_seconds,omitempty" maximum:"60"`
	// Polls means that the answer depends on something that ends no wait.
	Polls bool `json:"polls,omitempty"`
	// Every is the time between the host's reads. With 0 it follows the size of the fleet.
	Every Seconds `json:"every_seconds,omitempty"`
}

// NoTask is the reply's reason, as an error.
func (r ClaimReply) NoTask() error {
	if r.NoModel {
		return errs.New(fleet.ErrNoTask, "%w", errs.New(fleet.ErrNoModel, "%s", r.Reason))
	}
	return errs.New(fleet.ErrNoTask, "%s", r.Reason)
}

// Owner is what every call of a claim's owner presents.
type Owner struct {
	Token  int64  `json:"token"`
	Output string `json:"output,omitempty" empty:"ok" doc:"The end of what the work has printed, for the task's history."`
	// Serial, if known, tells the task from a later one of its id, whose tokens start again.
	Serial int64 `json:"serial,omitempty" hidden:"true"`
}

// ProgressRequest shows that the work goes on.
type ProgressRequest struct {
	Owner
	Step       string  `json:"step,omitempty"`
	Checkpoint string  `json:"checkpoint,omitempty" doc:"Handed to the next owner. At most 64 KiB."`
	Expect     Seconds `json:"expect_seconds,omitempty" empty:"ok" doc:"Declares a silence from now on."`
	Doing      string  `json:"doing,omitempty" doc:"Shown to people until the next report. Unlike a step, it is no advance."`
	WaitingFor string  `json:"waiting_for,omitempty" doc:"Begins or renews a wait. The rest of the request is ignored."`
	Waited     bool    `json:"waited,omitempty" doc:"Ends the wait."`

	// Standing replaces the silence that each report allows.
	Standing Seconds `json:"standing_seconds,omitempty" hidden:"true"`
}

// CompleteRequest finishes a task.
type CompleteRequest struct {
	Owner
	Result string `json:"result,omitempty" doc:"At most 1 MiB."`
	Model  string `json:"model,omitempty" empty:"ok" doc:"The model that did the work, whose ladders are reset."`
}

// FailRequest gives a task up because of an error.
type FailRequest struct {
	Owner
	Error      string       `json:"error,omitempty"`
	Status     int          `json:"status,omitempty" empty:"ok" doc:"The HTTP status with which a model's vendor refused."`
	Permanent  bool         `json:"permanent,omitempty" empty:"ok" doc:"End the task as failed, whatever attempts it has left."`
	TimedOut   bool         `json:"timed_out,omitempty" empty:"ok" doc:"The agent stopped the work at its timeout."`
	Looped     bool         `json:"looped,omitempty" empty:"ok" doc:"The work's turn was aborted as a loop."`
	Reason     fleet.Reason `json:"reason,omitempty" empty:"ok" example:"rate_limit" doc:"Starts a cooldown."`
	Model      string       `json:"model,omitempty" empty:"ok"`
	RetryAfter Seconds      `json:"retry_after_seconds,omitempty" empty:"ok" doc:"With no reason it only delays the task."`

	// Cooldowns are started too. With any, the error's words are not classed.
	Cooldowns []CauseRequest `json:"cooldowns,omitempty" hidden:"true" maxItems:"100"`
}

// CauseRequest is one cooldown that a failure calls for.
type CauseRequest struct {
	Reason     fleet.Reason `json:"reason"`
	Model      string       `json:"model,omitempty"`
	RetryAfter Seconds      `json:"retry_after_seconds,omitempty"`
}

// HandBackRequest returns a task unfinished.
type HandBackRequest struct {
	Owner
	Stopping bool    `json:"stopping,omitempty" doc:"The worker stops: work silent past stuck_warn uses an attempt."`
	Delay    Seconds `json:"delay_seconds,omitempty" doc:"How long until the task can be claimed again."`
}

// ClaimStateRequest asks how a claim stands. Whole asks for the task too, and Wait waits for the claim's loss.
type ClaimStateRequest struct {
	Wait  Seconds `json:"wait_seconds,omitempty" maximum:"60"`
	Token int64   `json:"token"`
	Whole bool    `json:"whole,omitempty"`
}

// ClaimState is what the store has of a claim's life.
type ClaimState struct {
	Task   *fleet.Task         `json:"task,omitempty"`
	Serial int64               `json:"serial"`
	Lost   *activity.LostClaim `json:"lost,omitempty"`
	// Reports counts the reports of progress, whoever sent them.
	Reports int64 `json:"reports"`
	Waiting bool  `json:"waiting"`
	// DeclaredLeft is what remains of the silence that was declared at DeclaredAt.
	DeclaredAt   time.Time `json:"declared_at,omitzero"`
	DeclaredLeft Seconds   `json:"declared_left_seconds"`
}

// Held is a claim that stands.
type Held struct {
	Agent string `json:"agent"`
	Task  string `json:"task"`
	Token int64  `json:"token"`
}

// ClaimWithin claims, waiting up to r.Wait for a task, and gives the task to deliver. The end of waiting ends only the
// wait: a claim that was cut short could land with nobody to work on it. A claim that is not delivered is handed back,
// unless it has an id by which the caller can ask again.
func ClaimWithin(
	waiting context.Context, api API, agent string, r ClaimRequest, deliver func(ClaimReply) error,
) (ClaimReply, error) {
	ctx, giveUp := context.WithoutCancel(waiting), time.Now().Add(r.Wait.Duration())
	for r.Wait = 0; ; {
		reply, err := api.Claim(ctx, agent, r)
		if err != nil {
			return reply, err
		}
		if reply.Task != nil {
			if err = deliver(reply); err != nil && r.ClaimID == "" {
				err = errors.Join(err, api.HandBack(ctx, reply.Task.ID, HandBackRequest{Owner: Owner{Token: reply.Task.Token}}))
			}
			return reply, err
		}
		if again, err := AwaitUntil(waiting, api, agent, reply.Idle, giveUp); !again {
			return reply, err
		}
	}
}

// AwaitUntil is [API.Await] with a time at which to give up. It reports whether to claim again.
func AwaitUntil(ctx context.Context, api API, agent string, idle Idle, giveUp time.Time) (again bool, err error) {
	left := time.Until(giveUp)
	if left <= 0 {
		return false, nil
	}
	idle.Limit = min(idle.Limit, SecondsOf(left))
	if err = api.Await(ctx, agent, idle); ctx.Err() != nil {
		return false, nil //nolint:nilerr // the end of ctx only cuts the wait short
	}
	return err == nil, err
}
