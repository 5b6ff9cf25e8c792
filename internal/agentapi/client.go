package agentapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Client is the API of the host behind a socket. It is safe for concurrent use.
type Client struct {
	*socket.Client
	// Fallback, unless it is nil, takes each call that the socket cannot have acted on: it is dead, or serves others.
	Fallback API
}

var _ API = Client{}

// NewClient returns a Client with no fallback. It does not connect.
func NewClient(path string) Client { return Client{Client: socket.NewClient(path)} }

// call sends a request, or gives it to the fallback. A request that is nil makes a GET.
func call[O any](ctx context.Context, c Client, route string, request any, instead func(API) (O, error)) (reply O, err error) {
	method := http.MethodGet
	if request != nil {
		method, err = http.MethodPost, checkTexts(request)
	}
	if err == nil {
		err = c.Call(ctx, method, route, request, &reply)
	}
	if c.Fallback == nil || !errors.Is(err, socket.ErrDead) && !errors.Is(err, apierror.ErrNotServed) {
		return reply, err
	}
	reply, failure := instead(c.Fallback)
	if errors.Is(err, socket.ErrForbidden) && driver.StoreFailed(failure) {
		return reply, err // the same sandbox hides the store, and it is the socket that should be opened up
	}
	return reply, failure
}

// act is call for a route with no reply.
func act(ctx context.Context, c Client, route string, request any, instead func(API) error) error {
	_, err := call(ctx, c, route, request, func(api API) (none struct{}, _ error) { return none, instead(api) })
	return err
}

// checkTexts refuses text that is not UTF-8, which JSON would alter. Only an error's text may be altered.
func checkTexts(request any) error {
	value := reflect.ValueOf(request)
	for _, field := range reflect.VisibleFields(value.Type()) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.Type.Kind() == reflect.String && key != "error" {
			if err := limits.Text(key, value.FieldByIndex(field.Index).String(), limits.MaxText); err != nil {
				return err
			}
		}
	}
	return nil
}

// at is the route to something that has a name. A name may be all dots, which a path would take for a folder.
func at(kind, name, rest string) string {
	return "/" + kind + "/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E") + rest
}

// Binding implements API. It has no fallback.
func (c Client) Binding(ctx context.Context) (binding socket.Binding, err error) {
	err = c.Call(ctx, http.MethodGet, "/sidecar", nil, &binding)
	return binding, err
}

// Limits implements API.
func (c Client) Limits(ctx context.Context, agent string) (Limits, error) {
	return call(ctx, c, at("agents", agent, "/limits"), nil, func(api API) (Limits, error) { return api.Limits(ctx, agent) })
}

// Beat implements API.
func (c Client) Beat(ctx context.Context, agent string) error {
	return act(ctx, c, at("agents", agent, "/beat"), struct{}{}, func(api API) error { return api.Beat(ctx, agent) })
}

// ModelReply names the model that was picked.
type ModelReply struct {
	Model string `json:"model"`
}

// PickModel implements API.
func (c Client) PickModel(ctx context.Context, agent, tier string) (string, error) {
	route := at("agents", agent, "/model?tier="+url.QueryEscape(tier))
	reply, err := call(ctx, c, route, nil, func(api API) (reply ModelReply, err error) {
		reply.Model, err = api.PickModel(ctx, agent, tier)
		return reply, err
	})
	return reply.Model, err
}

// Inbox implements API.
func (c Client) Inbox(ctx context.Context, agent string) ([]fleet.Notification, error) {
	return call(ctx, c, at("agents", agent, "/inbox"), nil,
		func(api API) ([]fleet.Notification, error) { return api.Inbox(ctx, agent) })
}

// MarkRead implements API.
func (c Client) MarkRead(ctx context.Context, agent string, r ReadRequest) error {
	r.IDs = append([]string{}, r.IDs...) // never null
	return act(ctx, c, at("agents", agent, "/inbox/read"), r, func(api API) error { return api.MarkRead(ctx, agent, r) })
}

// Role implements API.
func (c Client) Role(ctx context.Context, primary string, q RoleQuery) (fleet.Role, error) {
	route := at("roles", primary, fmt.Sprintf("?epoch=%d&wait_seconds=%f", q.Epoch, min(q.Wait, MaxWait).Seconds()))
	return call(ctx, c, route, nil, func(api API) (fleet.Role, error) { return api.Role(ctx, primary, q) })
}

// Claim implements API.
func (c Client) Claim(ctx context.Context, agent string, r ClaimRequest) (ClaimReply, error) {
	return call(ctx, c, at("agents", agent, "/claim"), r, func(api API) (ClaimReply, error) { return api.Claim(ctx, agent, r) })
}

// Await implements API.
func (c Client) Await(ctx context.Context, agent string, idle Idle) error {
	idle.Limit = min(idle.Limit, SecondsOf(MaxWait))
	return act(ctx, c, at("agents", agent, "/await"), idle, func(api API) error { return api.Await(ctx, agent, idle) })
}

// Progress implements API.
func (c Client) Progress(ctx context.Context, task string, r ProgressRequest) error {
	return act(ctx, c, at("tasks", task, "/progress"), r.Masked(), func(api API) error { return api.Progress(ctx, task, r) })
}

// Complete implements API.
func (c Client) Complete(ctx context.Context, task string, r CompleteRequest) error {
	return act(ctx, c, at("tasks", task, "/complete"), r.Masked(), func(api API) error { return api.Complete(ctx, task, r) })
}

// Fail implements API.
func (c Client) Fail(ctx context.Context, task string, r FailRequest) error {
	return act(ctx, c, at("tasks", task, "/fail"), r.Masked(), func(api API) error { return api.Fail(ctx, task, r) })
}

// HandBack implements API.
func (c Client) HandBack(ctx context.Context, task string, r HandBackRequest) error {
	return act(ctx, c, at("tasks", task, "/hand-back"), r.Masked(), func(api API) error { return api.HandBack(ctx, task, r) })
}

// ClaimState implements API.
func (c Client) ClaimState(ctx context.Context, task string, r ClaimStateRequest) (ClaimState, error) {
	return call(ctx, c, at("tasks", task, "/state"), r, func(api API) (ClaimState, error) { return api.ClaimState(ctx, task, r) })
}

// Claims implements API.
func (c Client) Claims(ctx context.Context, prefix string) ([]Held, error) {
	return call(ctx, c, "/claims?prefix="+url.QueryEscape(prefix), nil,
		func(api API) ([]Held, error) { return api.Claims(ctx, prefix) })
}

// StartRun implements API.
func (c Client) StartRun(ctx context.Context, project string, r StartRunRequest) (fleet.Run, error) {
	return call(ctx, c, at("projects", project, "/runs/start"), r,
		func(api API) (fleet.Run, error) { return api.StartRun(ctx, project, r) })
}

// CompleteRun implements API.
func (c Client) CompleteRun(ctx context.Context, project string, r CompleteRunRequest) (fleet.Run, error) {
	return call(ctx, c, at("projects", project, "/runs/complete"), r,
		func(api API) (fleet.Run, error) { return api.CompleteRun(ctx, project, r) })
}

// Enqueue implements API.
func (c Client) Enqueue(ctx context.Context, r TaskRequest) (QueuedReply, error) {
	return call(ctx, c, "/tasks", r, func(api API) (QueuedReply, error) { return api.Enqueue(ctx, r) })
}

// Delegate implements API.
func (c Client) Delegate(ctx context.Context, r DelegateRequest) (Decision, error) {
	return call(ctx, c, "/delegate", r, func(api API) (Decision, error) { return api.Delegate(ctx, r) })
}

// Task implements API.
func (c Client) Task(ctx context.Context, id string, wait time.Duration) (fleet.Task, error) {
	route := at("tasks", id, fmt.Sprintf("?wait_seconds=%f", min(wait, MaxWait).Seconds()))
	return call(ctx, c, route, nil, func(api API) (fleet.Task, error) { return api.Task(ctx, id, wait) })
}

// Report implements API. Reports wait for the socket's own host, so the fallback only watches claims, and briefly.
func (c Client) Report(ctx context.Context, batch activity.Batch) (activity.Reply, error) {
	batch.Reports = slices.Clone(batch.Reports)
	masker := sync.OnceValue(func() *secret.Masker { return secret.ForErrors(os.Environ()) })
	for i, r := range batch.Reports {
		for _, text := range []*string{&r.Error, &r.Tool, &r.For} {
			if *text != "" {
				*text = masker().Mask(*text)
			}
		}
		batch.Reports[i] = shortened(r)
	}
	if len(batch.Reports) > 0 || len(batch.Claims) == 0 {
		c.Fallback = nil
	}
	return call(ctx, c, "/activity", batch, func(api API) (activity.Reply, error) {
		return api.Report(ctx, activity.Batch{Claims: batch.Claims, WaitSeconds: min(batch.WaitSeconds, timing.Tick.Seconds())})
	})
}
