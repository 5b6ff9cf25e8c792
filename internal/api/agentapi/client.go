package agentapi

import (
	"context"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// MaxWait is the longest that one call can wait.
const MaxWait = time.Minute

// Client calls the agents' routes on a socket.
type Client struct{ *socket.Client }

// NewClient returns a Client. It does not connect.
func NewClient(path string) Client { return Client{socket.NewClient(path)} }

// at is the route to something of an agent or a task. A name may be all dots, which a path would take for a folder.
func at(kind, name, rest string) string {
	return "/" + kind + "/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E") + rest
}

// post refuses text that is not UTF-8, which JSON would mend. Only an error's text may be mended.
func (c Client) post(ctx context.Context, route string, request, reply any) error {
	value := reflect.ValueOf(request)
	for _, field := range reflect.VisibleFields(value.Type()) {
		if key, _ := Key(field); field.Type.Kind() == reflect.String && key != "error" {
			if err := limits.Text(key, value.FieldByIndex(field.Index).String(), limits.MaxText); err != nil {
				return err
			}
		}
	}
	return c.Call(ctx, http.MethodPost, route, request, reply)
}

// Beat writes a functional heartbeat.
func (c Client) Beat(ctx context.Context, agent string) error {
	return c.Call(ctx, http.MethodPost, at("agents", agent, "/beat"), nil, nil)
}

// Claim takes the next task. If there is none, the reply says why.
func (c Client) Claim(ctx context.Context, agent string, request ClaimRequest) (reply ClaimReply, err error) {
	err = c.post(ctx, at("agents", agent, "/claim"), request, &reply)
	return reply, err
}

// Progress shows that the work on a task goes on.
func (c Client) Progress(ctx context.Context, task string, request ProgressRequest) error {
	return c.post(ctx, at("tasks", task, "/progress"), request, nil)
}

// Complete finishes a task.
func (c Client) Complete(ctx context.Context, task string, request CompleteRequest) error {
	return c.post(ctx, at("tasks", task, "/complete"), request, nil)
}

// Fail gives a task up because of an error.
func (c Client) Fail(ctx context.Context, task string, request FailRequest) error {
	return c.post(ctx, at("tasks", task, "/fail"), request, nil)
}

// HandBack returns a task unfinished.
func (c Client) HandBack(ctx context.Context, task string, token int64) error {
	return c.Call(ctx, http.MethodPost, at("tasks", task, "/hand-back"), handBackRequest{token}, nil)
}

// Inbox lists the agent's unread notifications.
func (c Client) Inbox(ctx context.Context, agent string) (inbox []fleet.Notification, err error) {
	err = c.Call(ctx, http.MethodGet, at("agents", agent, "/inbox"), nil, &inbox)
	return inbox, err
}

// MarkRead takes notifications out of the agent's inbox.
func (c Client) MarkRead(ctx context.Context, agent string, ids ...string) error {
	return c.Call(ctx, http.MethodPost, at("agents", agent, "/inbox/read"), readRequest{append([]string{}, ids...)}, nil)
}

// Enqueue queues a task as asked.
func (c Client) Enqueue(ctx context.Context, request delegation.Request) (delegation.Queued, error) {
	var reply queuedReply
	err := c.post(ctx, "/tasks", taskRequestOf(request), &reply)
	return delegation.Queued{Task: reply.Task, Created: reply.Created, UnknownAgent: reply.UnknownAgent}, err
}

// Delegate routes a task and, unless it is a dry run, queues it.
func (c Client) Delegate(ctx context.Context, request delegation.Request, dryRun bool) (decision delegation.Decision, err error) {
	err = c.post(ctx, "/delegate", delegateRequest{taskRequestOf(request), dryRun}, &decision)
	return decision, err
}

// Task returns a task once it has ended, or as it is after wait.
func (c Client) Task(ctx context.Context, id string, wait time.Duration) (task fleet.Task, err error) {
	query := "?wait_seconds=" + strconv.FormatFloat(wait.Seconds(), 'f', -1, 64)
	err = c.Call(ctx, http.MethodGet, at("tasks", id, query), nil, &task)
	return task, err
}
