package api

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// maxWaiting bounds the long polls, which leaves connections for beats.
const maxWaiting = 2048

// agentRoutes serves the agent API. The monitor mounts it for any agent, and a host's socket for its own.
type agentRoutes struct {
	agentapi.API
	// stopping ends when the server does, and long polls with it.
	stopping context.Context // it outlives every request
	waiting  atomic.Int64
}

func (a *agentRoutes) addForAgents(g group) {
	action(g, "POST /agents/{agent}/beat", "beatAgent", "Write a functional heartbeat",
		func(ctx context.Context, in *agentPath) error { return a.Beat(ctx, in.Agent) })
	route(g, "POST /agents/{agent}/claim", "claimTask", "Claim the next task, waiting if asked", a.claim)
	action(g, "POST /tasks/{id}/progress", "reportProgress", "Show that the work goes on", onTask(a, agentapi.API.Progress))
	action(g, "POST /tasks/{id}/watch", "watchClaim", "Check that a claim holds, waiting for its loss if asked", a.watch)
	action(g, "POST /tasks/{id}/complete", "completeTask", "Finish a claimed task", onTask(a, agentapi.API.Complete))
	action(g, "POST /tasks/{id}/fail", "failTask", "Give up a claimed task because of an error", onTask(a, agentapi.API.Fail))
	action(g, "POST /tasks/{id}/hand-back", "handBackTask", "Return a claimed task, using no attempt",
		onTask(a, agentapi.API.HandBack))
	route(g, "GET /claims", "listClaims", "Find a worker's claims by the beginning of their ids",
		func(ctx context.Context, in *claimsQuery) ([]agentapi.Held, error) { return a.Claims(ctx, in.Prefix) })
	route(g, "GET /agents/{agent}/limits", "getLimits", "Get the limits by which a worker paces itself",
		func(ctx context.Context, in *agentPath) (agentapi.Limits, error) { return a.Limits(ctx, in.Agent) })
	route(g, "GET /agents/{agent}/model", "pickModel", "Pick the first model of a tier that is not cooling", a.pickModel)
	route(g, "GET /agents/{agent}/inbox", "listInbox", "List unread notifications",
		func(ctx context.Context, in *agentPath) ([]fleet.Notification, error) { return a.Inbox(ctx, in.Agent) })
	action(g, "POST /agents/{agent}/inbox/read", "markRead", "Take notifications out of the inbox",
		func(ctx context.Context, in *agentCall[agentapi.ReadRequest]) error {
			return a.MarkRead(ctx, in.Agent, in.Body)
		})
}

func (a *agentRoutes) addForTasks(g group) {
	route(g, "POST /tasks", "addTask", "Queue a task",
		func(ctx context.Context, in *call[agentapi.TaskRequest]) (agentapi.QueuedReply, error) {
			return a.Enqueue(ctx, in.Body)
		})
	route(g, "POST /delegate", "delegateTask", "Route a task and queue it",
		func(ctx context.Context, in *call[agentapi.DelegateRequest]) (agentapi.Decision, error) {
			return a.Delegate(ctx, in.Body)
		})
	route(g, "GET /tasks/{id}", "getTask", "Get a task, waiting for its end if asked", a.task)
}

func (a *agentRoutes) addForRuns(g group) {
	route(g, "POST /projects/{project}/runs/start", "startRun", "Record the start of a run",
		func(ctx context.Context, in *projectCall[agentapi.StartRunRequest]) (fleet.Run, error) {
			return a.StartRun(ctx, in.Project, in.Body)
		})
	route(g, "POST /projects/{project}/runs/complete", "completeRun", "Record the end of an agent's latest run",
		func(ctx context.Context, in *projectCall[agentapi.CompleteRunRequest]) (fleet.Run, error) {
			in.Body.Status = cmp.Or(in.Body.Status, fleet.Completed)
			return a.CompleteRun(ctx, in.Project, in.Body)
		})
}

type taskCall[B any] struct {
	ID   string `path:"id"`
	Body B
}

func onTask[B any](
	a *agentRoutes, act func(agentapi.API, context.Context, string, B) error,
) func(context.Context, *taskCall[B]) error {
	return func(ctx context.Context, in *taskCall[B]) error { return act(a.API, ctx, in.ID, in.Body) }
}

// longPoll counts a caller that is about to wait, and returns a context that also ends when the server stops.
// It sets wait to 0 if the server has stopped or has too many such callers, and then busy is the refusal.
func (a *agentRoutes) longPoll(ctx context.Context, wait *agentapi.Seconds) (_ context.Context, done func(), busy error) {
	if *wait == 0 || a.stopping.Err() != nil {
		*wait = 0
		return ctx, func() {}, nil //nolint:nilerr // a server that stops answers at once
	}
	if a.waiting.Add(1) > maxWaiting {
		*wait, busy = 0, apierror.New(http.StatusTooManyRequests, "busy",
			"%d callers are waiting already\nTry again shortly, or run another monitor.", maxWaiting)
	}
	ctx, cancel := context.WithCancel(ctx)
	forget := context.AfterFunc(a.stopping, cancel)
	return ctx, func() {
		forget()
		cancel()
		a.waiting.Add(-1)
	}, busy
}

func (a *agentRoutes) claim(ctx context.Context, in *agentCall[agentapi.ClaimRequest]) (agentapi.ClaimReply, error) {
	waiting, done, busy := a.longPoll(ctx, &in.Body.Wait)
	defer done()
	callerIsThere := func(agentapi.ClaimReply) error { return ctx.Err() }
	reply, err := agentapi.ClaimWithin(waiting, a.API, in.Agent, in.Body, callerIsThere)
	if reply.Task == nil {
		err = cmp.Or(err, busy)
	}
	return reply, err
}

type watchRequest struct {
	Token int64            `json:"token"`
	Wait  agentapi.Seconds `json:"wait_seconds,omitempty" maximum:"60" doc:"Wait this long for the claim to be lost."`
}

func (a *agentRoutes) watch(ctx context.Context, in *taskCall[watchRequest]) error {
	ctx, done, busy := a.longPoll(ctx, &in.Body.Wait)
	defer done()
	state, err := a.ClaimState(ctx, in.ID, agentapi.ClaimStateRequest{Token: in.Body.Token, Wait: in.Body.Wait})
	if state.Lost != nil {
		return agentapi.LostError(*state.Lost)
	}
	return cmp.Or(err, busy)
}

type claimsQuery struct {
	Prefix string `query:"prefix" required:"true" doc:"With which their claim_id begins."`
}

type lossRequest struct {
	Claims []activity.HeldClaim `json:"claims" nullable:"false"`
	Wait   agentapi.Seconds     `json:"wait_seconds,omitempty" maximum:"60" doc:"Wait this long for one to be lost."`
}

type lossReply struct {
	Lost []activity.LostClaim `json:"lost,omitempty"`
}

// awaitLoss is what a monitor has of a socket's /activity: it keeps no turns.
func (a *agentRoutes) awaitLoss(ctx context.Context, in *call[lossRequest]) (lossReply, error) {
	ctx, done, busy := a.longPoll(ctx, &in.Body.Wait)
	defer done()
	reply, err := a.Report(ctx, activity.Batch{Claims: in.Body.Claims, WaitSeconds: float64(in.Body.Wait)})
	if len(reply.Lost) == 0 {
		err = cmp.Or(err, busy)
	}
	return lossReply{reply.Lost}, err
}

type modelQuery struct {
	Agent string `path:"agent"`
	Tier  string `query:"tier" required:"true" doc:"simple, medium, complex or review."`
}

func (a *agentRoutes) pickModel(ctx context.Context, in *modelQuery) (reply agentapi.ModelReply, err error) {
	reply.Model, err = a.PickModel(ctx, in.Agent, in.Tier)
	return reply, err
}

type taskWaitQuery struct {
	ID   string  `path:"id"`
	Wait seconds `query:"wait_seconds" maximum:"60" doc:"Wait this long for the task to end."`
}

func (a *agentRoutes) task(ctx context.Context, in *taskWaitQuery) (fleet.Task, error) {
	wait := agentapi.Seconds(in.Wait)
	ctx, done, busy := a.longPoll(ctx, &wait)
	defer done()
	task, err := a.Task(ctx, in.ID, wait.Duration())
	if task.Status == fleet.Pending || task.Status == fleet.InProgress {
		err = cmp.Or(err, busy)
	}
	return task, err
}
