package socket

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Prefix begins the path of every route.
const Prefix = "/api/v1"

// ErrDead means that nothing answers at the path, so the request was not sent. It is also [fleet.ErrUnavailable].
var ErrDead = errors.New("no sidecar answers")

// Client calls a socket. Its errors are the library's, or [apierror.ErrNotServed]. It is safe for concurrent use.
type Client struct {
	path string
	http *http.Client
}

// NewClient returns a Client. It does not connect.
func NewClient(path string) *Client {
	const (
		longestCall = 2 * time.Minute
		idleTimeout = 30 * time.Second // less than the server's, which would close a connection under a request
	)
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
		if err != nil {
			return nil, errs.New(ErrDead, "%w", err)
		}
		return conn, nil
	}
	transport := &http.Transport{DialContext: dial, IdleConnTimeout: idleTimeout}
	return &Client{path, &http.Client{Timeout: longestCall, Transport: transport}}
}

// Close ends the connections that are not in use.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Call sends request, unless it is nil, to a route below Prefix, and decodes the answer into reply, unless that is nil.
func (c *Client) Call(ctx context.Context, method, route string, request, reply any) error {
	var body bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return errs.Invalidf("%w", err)
		}
	}
	call, err := http.NewRequestWithContext(ctx, method, "http://sidecar"+Prefix+route, &body)
	if err != nil {
		return errs.Invalidf("%w", err)
	}
	response, err := c.http.Do(call)
	if err != nil {
		return c.unanswered(err)
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
	case response.StatusCode >= http.StatusMultipleChoices:
		var refusal apierror.Error
		if err = json.Unmarshal(text, &refusal); err == nil {
			return refusal.Received(response.StatusCode)
		}
	case reply != nil:
		err = json.Unmarshal(text, reply)
	}
	if err != nil {
		return c.unanswered(err)
	}
	return nil
}

func (c *Client) unanswered(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	return errs.New(fleet.ErrUnavailable, "the sidecar at %s did not answer: %w", c.path, err).
		WithHint("Check that the process which serves it is running.")
}

// Report sends a batch of activity.
func (c *Client) Report(ctx context.Context, batch activity.Batch) (reply activity.Reply, err error) {
	err = c.Call(ctx, http.MethodPost, "/activity", batch, &reply)
	return reply, err
}
