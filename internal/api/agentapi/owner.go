package agentapi

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/refusal"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// asOwner acts on the claim that a token stands for.
func (a *API) asOwner(ctx context.Context, id string, token int64, act func(*heartbeat.Claim) error) error {
	if a.host != nil {
		if _, err := a.ownTask(ctx, id, token); err != nil {
			return err
		}
	}
	claim, err := heartbeat.Resume(ctx, a.DB, id, token)
	if err != nil {
		return err
	}
	return act(claim)
}

// ownTask reads a task without its texts. A socket refuses the token of another's claim.
func (a *API) ownTask(ctx context.Context, id string, token int64) (*records.Task, error) {
	if err := limits.Name("task id", id); err != nil {
		return nil, err
	}
	var found []records.Task
	switch _, err := storeio.From(a.DB).Read(ctx, records.BareTasks(&found, []string{id})); {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, records.NoSuchTask(id)
	}
	task := &found[0]
	// The claim of an agent that has since left the roster is still this instance's to end.
	if a.host == nil || !task.HeldWith(token) || task.Instance == a.host.Binding().Instance {
		return task, nil
	}
	return task, a.checkServed(task.ClaimedBy, task.Instance)
}

// masked takes out the secrets of a socket's host, which its agents have inherited.
func (a *API) masked(text string) string {
	if a.host == nil || text == "" {
		return text
	}
	return secret.New(os.Environ()).Mask(text)
}

// ProgressRequest is the body of POST /tasks/{id}/progress.
type ProgressRequest struct {
	Token      int64   `json:"token"`
	Step       string  `json:"step,omitempty"`
	Checkpoint string  `json:"checkpoint,omitempty" doc:"Handed to the next owner. At most 64 KiB."`
	Expect     Seconds `json:"expect_seconds,omitempty" empty:"ok" doc:"Declares a silence from now on."`
	Doing      string  `json:"doing,omitempty" doc:"Shown to people until the next report. Unlike a step, it is no advance."`
}

func (a *API) progress(ctx context.Context, id string, r ProgressRequest) error {
	return a.asOwner(ctx, id, r.Token, func(claim *heartbeat.Claim) error {
		return claim.Progress(ctx, heartbeat.Progress{
			Step: a.masked(r.Step), Checkpoint: r.Checkpoint, Expect: r.Expect.Duration(), Doing: a.masked(r.Doing),
		})
	})
}

type watchRequest struct {
	Token int64   `json:"token"`
	Wait  Seconds `json:"wait_seconds,omitempty" maximum:"60" doc:"Wait this long for the claim to be lost."`
}

// watch only reads: that a process can run a timer says nothing about its work.
func (a *API) watch(ctx context.Context, id string, r watchRequest) (err error) {
	busy := a.longPoll(ctx, r.Wait.Duration(), func() bool {
		var task *records.Task
		task, err = a.ownTask(ctx, id, r.Token)
		if err == nil && !task.HeldWith(r.Token) {
			err = task.LostWith(r.Token)
		}
		return err != nil
	})
	return cmp.Or(busy, err)
}

// CompleteRequest is the body of POST /tasks/{id}/complete.
type CompleteRequest struct {
	Token  int64  `json:"token"`
	Result string `json:"result,omitempty" doc:"At most 1 MiB."`
	Model  string `json:"model,omitempty" empty:"ok" doc:"The model that did the work, whose ladders are reset."`
}

func (a *API) complete(ctx context.Context, id string, r CompleteRequest) error {
	return a.asOwner(ctx, id, r.Token, func(claim *heartbeat.Claim) error {
		claim.Model = r.Model
		return claim.Complete(ctx, a.masked(r.Result))
	})
}

// FailRequest is the body of POST /tasks/{id}/fail.
type FailRequest struct {
	Token      int64        `json:"token"`
	Error      string       `json:"error,omitempty"`
	Status     int          `json:"status,omitempty" empty:"ok" doc:"The HTTP status with which a model's vendor refused."`
	Permanent  bool         `json:"permanent,omitempty" empty:"ok" doc:"End the task as failed, whatever attempts it has left."`
	TimedOut   bool         `json:"timed_out,omitempty" empty:"ok" doc:"The agent stopped the work at its timeout."`
	Reason     fleet.Reason `json:"reason,omitempty" empty:"ok" example:"rate_limit" doc:"Starts a cooldown."`
	Model      string       `json:"model,omitempty" empty:"ok"`
	RetryAfter Seconds      `json:"retry_after_seconds,omitempty" empty:"ok" doc:"With no reason it only delays the task."`
}

func (a *API) fail(ctx context.Context, id string, r FailRequest) error {
	if err := limits.OptionalName("model", r.Model); err != nil {
		return err
	}
	failure := &heartbeat.Failure{Permanent: r.Permanent, Reason: r.Reason, Model: r.Model, RetryAfter: r.RetryAfter.Duration()}
	if r.Reason == "" {
		refused := refusal.Of(r.Status, r.Error, time.Now())
		failure.Reason, failure.RetryAfter = refused.Reason, cmp.Or(failure.RetryAfter, refused.RetryAfter)
	}
	switch {
	case r.TimedOut:
		failure.Err = errs.New(fleet.ErrTimeout, "%s", cmp.Or(r.Error, fleet.ErrTimeout.Error()))
	case r.Error != "":
		failure.Err = errors.New(r.Error)
	}
	return a.asOwner(ctx, id, r.Token, func(claim *heartbeat.Claim) error { return claim.Fail(ctx, failure) })
}

type handBackRequest struct {
	Token int64 `json:"token"`
}

func (a *API) handBack(ctx context.Context, id string, r handBackRequest) error {
	return a.asOwner(ctx, id, r.Token, func(claim *heartbeat.Claim) error { return claim.Release(ctx) })
}
