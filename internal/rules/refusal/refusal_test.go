package refusal

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

type said struct {
	status int
	text   string
}

func TestReasons(t *testing.T) {
	for want, errors := range map[fleet.Reason][]said{
		fleet.ReasonRateLimit: {
			{429, ""}, {529, "Overloaded"}, {503, "Service Unavailable"},
			{429, "RESOURCE_EXHAUSTED: You exceeded your current quota, please check your plan and billing details."},
			{200, `{"type":"error","error":{"type":"overloaded_error"}}`},
			{0, "rate_limit"}, {0, "API Error: 529 Overloaded."}, {0, "API Error: Request rejected (429) · Slow down"},
			{0, "You’ve hit your usage limit."}, {0, "You've hit your limit"},
			{0, "Selected model is at capacity. Please try a different model."},
			{0, "exceeded retry limit, last status: 429 Too Many Requests"},
			{0, "unexpected status 503 Service Unavailable: busy, url: http://127.0.0.1/v1/responses"},
			{0, "RateLimitError: Error code: 429 - {'error': {}}"},
			{0, "Provider fake is in cooldown"}, {0, "Busy (failoverReason: overloaded)"},
		},
		fleet.ReasonOutOfCredits: {
			{402, ""}, {429, "insufficient_quota: You exceeded your current quota"},
			{0, "Error code: 429 - {'error': {'code': 'insufficient_quota'}}"},
			{400, "Your credit balance is too low to access the API."},
			{0, "Quota exceeded. Check your plan and billing details."}, {0, "No credit (failoverReason: billing)"},
		},
		fleet.ReasonBillingCycle: {
			{400, "API Error: 400 You have reached your specified API usage limits."},
			{429, "rate_limit: You've hit your monthly spend limit."},
		},
		fleet.ReasonAuthFailed: {
			{401, ""}, {0, "authentication_failed: Not logged in"}, {403, "OAuth token revoked · Please run /login"},
			{0, "Your access token could not be refreshed. Please log out and sign in again."},
			{400, "API key not valid. Please pass a valid API key."}, {0, "No (failoverReason: auth)"},
		},
		fleet.ReasonOrgDisabled: {
			{400, "This organization has been disabled."}, {401, "account_deactivated: no"},
			{0, "To use Codex with your ChatGPT plan, upgrade to Plus"}, {0, "No (failoverReason: auth_permanent)"},
		},
		"": {
			{0, ""}, {500, "Internal error"}, {403, "The input was flagged"}, {404, "no such model"},
			{400, `prompt is too long: "... you've hit your limit ..."`},
			{429, "rate_limit_exceeded: Request too large for gpt-x on tokens per min"},
			{0, "GitHub API rate limit exceeded. Try again in 5s"}, {0, "GET https://example.com: unexpected status 429"},
			{0, "FAILED test_rate_limit_exceeded: expected 'rate_limit_error'"}, {0, "write: disk quota exceeded"},
			{0, "billing: no such invoice"}, {0, "auth: wrong password"}, {0, "the queue is overloaded"},
			{0, strings.Repeat("output\n", 1000) + "credit balance is too low"},
		},
	} {
		for _, e := range errors {
			assert.Equal(t, Refusal{Reason: want}, Of(e.status, e.text, time.Now()), "%d %.80s", e.status, e.text)
		}
	}
}

func TestRetryTime(t *testing.T) {
	now := time.Date(2026, 12, 29, 15, 30, 20, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"Try again at 4:24 PM.":                    "54m40s",
		"or try again at 3:30 PM.":                 "40s",
		"Try again at 3:27 PM.":                    "0s",
		"Try again at Jan 2nd, 2027 3:29 PM.":      "95h59m40s",
		"Please try again in 1m2.5s.":              "1m2.5s",
		"Please retry in 23.5s.":                   "23.5s",
		"Retry-After: 7 seconds":                   "7s",
		"Retry after about 10 minutes, or switch":  "10m0s",
		`{"resets_at": 1798554680}`:                "1m0s",
		"You've hit your limit · resets 1am":       "9h30m40s",
		"resets 3pm (UTC)":                         "30m40s",
		"Weekly limit · resets Dec 30 at 3:29pm":   "23h59m40s",
		"resets 3pm (Nowhere/Land)":                "0s",
		"Try again at Jul 2nd, 2027 3:29 PM.":      "0s",
		"Try again at 13:99 PM, or try again soon": "0s",
	} {
		assert.Equal(t, want, Of(429, text, now).RetryAfter.String(), text)
	}
}
