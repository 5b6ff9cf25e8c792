package socket

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Prefix begins the path of every route.
const Prefix = "/api/v1"

// ErrDead means that nothing answers at the path, so the request was not sent. It is also [fleet.ErrUnavailable].
var ErrDead = errors.New("no sidecar answers")

// ErrForbidden comes with ErrDead if the system refused the connection, as a sandbox does.
var ErrForbidden = errors.New("not allowed to connect")

// Client calls a socket. Its errors are the library's, or [apierror.ErrNotServed]. It is safe for concurrent use.
type Client struct {
	path   string
	http   *http.Client
	diedAt atomic.Pointer[time.Time] // when connecting began to fail
}

// NewClient returns a Client. It does not connect.
func NewClient(path string) *Client {
	const (
		longestCall = 2 * time.Minute
		idleTimeout = 30 * time.Second // less than the server's, which would close a connection under a request
	)
	c := &Client{path: path}
	transport := &http.Transport{DialContext: c.dial, IdleConnTimeout: idleTimeout, MaxIdleConnsPerHost: 16}
	c.http = &http.Client{Timeout: longestCall, Transport: transport}
	return c
}

func (c *Client) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", c.path)
	if err == nil {
		c.diedAt.Store(nil)
		return conn, nil
	}
	c.diedAt.CompareAndSwap(nil, new(time.Now()))
	if errors.Is(err, fs.ErrPermission) {
		err = errs.New(ErrForbidden, "%w", err)
	}
	return nil, errs.New(ErrDead, "%w", err)
}

// DeadFor returns how long every connection has failed.
func (c *Client) DeadFor() time.Duration {
	if at := c.diedAt.Load(); at != nil {
		return time.Since(*at)
	}
	return 0
}

// Close ends the connections that are not in use.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Call sends request, unless it is nil, to a route below Prefix, and decodes the answer into reply, unless that is nil.
func (c *Client) Call(ctx context.Context, method, route string, request, reply any) error {
	var body bytes.Buffer
	if request != nil {
		encoder := json.NewEncoder(&body)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(request); err != nil {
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
	case reply != nil && len(text) > 0:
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
	next := "Check that the process which serves it is running."
	if errors.Is(err, ErrForbidden) {
		next = "Run this as the sidecar's user, and let any sandbox around it connect to Unix sockets " +
			"(for Codex: -c sandbox_workspace_write.network_access=true). " +
			"Under `lubdub work`, output counts as progress without this."
	}
	return errs.New(fleet.ErrUnavailable, "the sidecar at %s did not answer: %w", c.path, err).WithHint("%s", next)
}
