// Package apiclient asks a monitor for its report over HTTP, with only the
// standard library. It believes nothing but a whole, consistent report: a
// proxy's login page or another service's {"status":"ok"} is an error.
package apiclient

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	statusPath = "/api/v1/status"
	maxReply   = 64 << 20
	// maxWait bounds a call whose context has no deadline.
	maxWait = time.Minute
)

// Status is [failover.Check] through the monitor at baseURL. If it cannot
// tell, it returns the error and a report that says the same.
func Status(ctx context.Context, baseURL, token string, o failover.CheckOptions) (failover.Report, error) {
	report, err := status(ctx, baseURL, strings.TrimSpace(token), o)
	if err != nil {
		return failover.Unable(err), err
	}
	return report, nil
}

func status(ctx context.Context, baseURL, token string, o failover.CheckOptions) (failover.Report, error) {
	target, err := url.Parse(strings.TrimSpace(baseURL))
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" {
		return failover.Report{}, errs.Invalidf("the monitor's URL is not an http or https URL").
			WithHint("Write it like http://127.0.0.1:8000.")
	}
	if strings.ContainsFunc(token, unicode.IsControl) {
		return failover.Report{}, errs.Invalidf("the token has a control character").
			WithHint("Check LUBDUB_READ_TOKEN and LUBDUB_TOKEN.")
	}
	for _, name := range o.Agents { // an empty name or a comma would change which agents are judged
		if err := limits.AgentName(name); err != nil {
			return failover.Report{}, err
		}
	}
	target.Path = strings.TrimSuffix(strings.TrimRight(target.Path, "/"), statusPath) + statusPath
	target.RawPath, target.RawQuery = "", query(o).Encode()
	monitor := peer{name: target.Scheme + "://" + target.Host, token: token}

	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	reply, err := monitor.get(ctx, target)
	if err != nil {
		return failover.Report{}, errs.New(fleet.ErrUnavailable, "cannot reach the monitor at %s: %w", monitor.name, err).
			WithHint("Check that `lubdub monitor --listen` runs there.")
	}
	return monitor.read(reply)
}

func query(o failover.CheckOptions) url.Values {
	values := url.Values{}
	texts := map[string]string{"agents": strings.Join(o.Agents, ","), "tier": string(o.Tier), "release": o.Release}
	for key, value := range texts {
		if value != "" {
			values.Set(key, value)
		}
	}
	for key, on := range map[string]bool{"idle_ok": o.IdleOK, "require_monitor": o.RequireMonitor} {
		if on {
			values.Set(key, "true")
		}
	}
	thresholds := map[string]time.Duration{
		"infra_threshold_seconds":      o.InfraThreshold,
		"functional_threshold_seconds": o.FunctionalThreshold,
	}
	for key, d := range thresholds {
		if d != 0 {
			values.Set(key, strconv.FormatFloat(d.Seconds(), 'f', -1, 64))
		}
	}
	return values
}

// peer is a monitor. Its name leaves out the parts of a URL that can hold a secret.
type peer struct{ name, token string }

type reply struct {
	status int
	body   []byte
}

func (p peer) get(ctx context.Context, target *url.URL) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return reply{}, withoutURL(err)
	}
	request.Close = true
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Cache-Control", "no-cache")
	if p.token != "" {
		request.Header.Set("Authorization", "Bearer "+p.token)
	}
	// A redirect could drop the query, and with it the question.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return reply{}, withoutURL(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	return reply{response.StatusCode, body}, err
}

func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

func (p peer) read(r reply) (failover.Report, error) {
	var answer struct {
		failover.Report
		Message string `json:"message"`
	}
	parsed := json.Unmarshal(r.body, &answer) == nil
	switch {
	case r.status == http.StatusOK && parsed && isReport(answer.Report):
		return answer.Report, nil
	case r.status == http.StatusServiceUnavailable && parsed && answer.Status == failover.StatusUnknown:
		return failover.Report{}, errs.New(fleet.ErrUnavailable, "the monitor at %s cannot tell: %s",
			p.name, p.quote(answer.Error))
	case r.status == http.StatusUnauthorized:
		return failover.Report{}, errs.New(fleet.ErrMisconfigured, "the monitor at %s wants a valid token", p.name).
			WithHint("Set LUBDUB_READ_TOKEN to its read-only token, or unset that and set LUBDUB_TOKEN.")
	case r.status == http.StatusBadRequest && answer.Message != "":
		return failover.Report{}, errs.Invalidf("the monitor at %s refused the check: %s", p.name, p.quote(answer.Message))
	case r.status == http.StatusForbidden && answer.Message != "":
		return failover.Report{}, errs.New(fleet.ErrMisconfigured, "the monitor at %s refused the check: %s",
			p.name, p.quote(answer.Message))
	case r.status >= http.StatusInternalServerError,
		r.status == http.StatusTooManyRequests, r.status == http.StatusRequestTimeout:
		return failover.Report{}, errs.New(fleet.ErrUnavailable, "the monitor at %s gave no report: HTTP %d", p.name, r.status).
			WithHint("Check the monitor, and any proxy in front of it.")
	default:
		return failover.Report{}, errs.New(fleet.ErrMisconfigured,
			"%s did not answer with a lubdub report (HTTP %d)", p.name, r.status).
			WithHint("Give the address of `lubdub monitor --listen` itself; redirects are not followed.")
	}
}

// quote makes the other side's words fit to print.
func (p peer) quote(text string) string {
	if p.token != "" {
		text = strings.ReplaceAll(text, p.token, "[token]")
	}
	return human.Line(limits.Cut(strings.ReplaceAll(text, "\n", ". "), limits.MaxStep))
}

// isReport requires a verdict that is no milder than that of any agent that it lists.
func isReport(r failover.Report) bool {
	known := r.Status == failover.StatusOK || r.Status == failover.StatusWarning || r.Status == failover.StatusCritical
	if !known || r.CheckedAt.IsZero() || len(r.Agents) == 0 {
		return false
	}
	for _, agent := range r.Agents {
		if agent.Name == "" || agent.State == "" || !fleet.Severity(r.Status).AtLeast(agent.Severity) {
			return false
		}
	}
	return true
}
