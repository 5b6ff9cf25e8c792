package urlstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Store is the driver.
type Store struct {
	routes    string // ends with a slash
	name      string // leaves out the parts of the URL that can hold a secret
	token     string
	transport http.RoundTripper
	// answered means that a monitor has been found at the URL. Whatever else answers there later,
	// such as a proxy's 404 while the monitor restarts, is then an outage and not a wrong address.
	answered atomic.Bool
}

// Open returns the store of the monitor at address. It does not contact it.
func Open(address, token string) (*Store, error) {
	target, err := url.Parse(strings.TrimSpace(address))
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" {
		return nil, errs.New(driver.ErrMisconfigured, "the monitor's URL is not an http or https URL").
			WithHint("Write it like http://127.0.0.1:8000.")
	}
	if strings.ContainsFunc(token, unicode.IsControl) {
		return nil, errs.New(driver.ErrMisconfigured, "the token has a control character").
			WithHint("Check LUBDUB_TOKEN and LUBDUB_READ_TOKEN.")
	}
	folder, _, _ := strings.Cut(strings.TrimRight(target.Path, "/"), "/api/v1") // people paste a route's address
	routes := url.URL{Scheme: target.Scheme, User: target.User, Host: target.Host, Path: folder + Prefix}
	return &Store{
		routes: routes.String(), name: "the monitor at " + target.Scheme + "://" + target.Host, token: token,
		// A monitor closes an idle connection after a minute, and a write that met that would not be repeated.
		transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 32, IdleConnTimeout: 45 * time.Second},
	}, nil
}

func (s *Store) String() string { return s.name }

// Close implements driver.Store.
func (s *Store) Close() error {
	(&http.Client{Transport: s.transport}).CloseIdleConnections()
	return nil
}

// Beat implements driver.Store.
func (s *Store) Beat(ctx context.Context, beat driver.Beat) (driver.Beaten, error) {
	return call[driver.Beaten](ctx, s, beatCall, beat)
}

// Take implements driver.Store.
func (s *Store) Take(ctx context.Context, take driver.Take) (driver.Taken, error) {
	return call[driver.Taken](ctx, s, takeCall, take)
}

// Load implements driver.Store.
func (s *Store) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	snapshot, err := call[driver.Snapshot](ctx, s, loadCall, selects)
	if err == nil && len(snapshot.Records) != len(selects) {
		return driver.Snapshot{}, s.stranger(http.StatusOK)
	}
	return snapshot, err
}

// Commit implements driver.Store.
func (s *Store) Commit(ctx context.Context, commit driver.Commit) (time.Time, error) {
	commit.Changes = slices.Clone(commit.Changes)
	for i := range commit.Changes {
		change := &commit.Changes[i]
		change.Facts, change.Set = keepZeroTimes(change.Facts), keepZeroTimes(change.Set)
	}
	return call[time.Time](ctx, s, commitCall, commit)
}

// LastOutage implements driver.Prober.
func (s *Store) LastOutage(ctx context.Context, agents []string) (driver.Outage, error) {
	told, err := call[outage](ctx, s, outageCall, agents)
	found := driver.Outage{Event: told.Event, Ended: told.Ended}
	if told.Refusal != "" {
		found.Refusal = errs.Errorf("%s", s.quote(told.Refusal)).WithHint("%s", s.quote(told.Hint))
	}
	return found, err
}

func call[R any](ctx context.Context, s *Store, name string, what any) (reply R, err error) {
	body, err := encoder.Marshal(what)
	if err != nil {
		return reply, err
	}
	response, body, err := s.post(ctx, name, body) //nolint:bodyclose // post has read and closed it
	switch {
	case err != nil:
		if wrapper, ok := errors.AsType[*url.Error](err); ok {
			err = wrapper.Err // without the URL
		}
		return reply, errs.New(driver.ErrUnavailable, "cannot reach %s: %w", s, cmp.Or(ctx.Err(), err)).
			WithHint("Check that `lubdub monitor --listen` runs there.")
	case response.StatusCode != http.StatusOK:
		return reply, s.refusal(response.StatusCode, body)
	case response.Header.Get("Content-Type") != contentType || replies.Unmarshal(body, &reply) != nil:
		return reply, s.stranger(response.StatusCode)
	}
	s.answered.Store(true)
	return reply, nil
}

func (s *Store) post(ctx context.Context, name string, body []byte) (*http.Response, []byte, error) {
	const maxReply = 1 << 30
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.routes+name, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Content-Type", contentType)
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	// A redirect would turn a write into a GET.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := (&http.Client{Transport: s.transport, CheckRedirect: stay}).Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxReply))
	return response, body, err
}

func (s *Store) refusal(status int, body []byte) error {
	var said struct{ Code, Message string }
	_ = json.Unmarshal(body, &said) // a stranger's reply has no code
	cause, next, _ := strings.Cut(said.Message, "\n")
	because := func(kind error) error {
		return errs.New(kind, "%s says: %s", s, s.quote(cause)).WithHint("%s", s.quote(next))
	}
	switch said.Code {
	case codeConflict:
		return driver.ErrConflict
	case codeRefused:
		return because(nil)
	case "invalid", "too_large":
		return because(errs.ErrInvalid)
	case "unavailable":
		return because(driver.ErrUnavailable)
	case "forbidden":
		return because(driver.ErrMisconfigured)
	case "unauthorized", "read_only":
		return errs.New(driver.ErrMisconfigured, "%s wants a valid token: %s", s, s.quote(cause)).
			WithHint("Set LUBDUB_TOKEN to the monitor's. Its LUBDUB_READ_TOKEN will do for reading.")
	case "not_found":
		return errs.New(driver.ErrMisconfigured, "%s does not serve its store in format %d there", s, driver.Format).
			WithHint("Check the URL's path, and run one release of lubdub on both sides.")
	}
	return s.stranger(status)
}

// stranger is the error for a reply that no monitor gave.
func (s *Store) stranger(status int) error {
	busy := status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	if busy || status >= http.StatusInternalServerError || s.answered.Load() {
		return errs.New(driver.ErrUnavailable, "%s gave no answer: HTTP %d", s, status).
			WithHint("Check the monitor, and any proxy in front of it.")
	}
	return errs.New(driver.ErrMisconfigured, "%s did not answer as lubdub does (HTTP %d)", s, status).
		WithHint("Give the address of `lubdub monitor --listen` itself; redirects are not followed.")
}

// quote makes the other side's words fit to print.
func (s *Store) quote(text string) string {
	if s.token != "" {
		text = strings.ReplaceAll(text, s.token, "[token]")
	}
	return human.Line(limits.Cut(text, limits.MaxStep))
}
