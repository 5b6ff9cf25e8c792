// Package refusal is the one table that tells a vendor's refusal from an error of the work itself.
//
// A refusal starts a cooldown and uses no attempt, so a wrong match would retry a broken task for ever.
// A missed one only costs attempts. So the table knows vendors' whole phrases and codes, and no loose words.
package refusal

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Refusal is a vendor's no. The zero value is none, and a RetryAfter of zero is unknown.
type Refusal struct {
	Reason     fleet.Reason
	RetryAfter time.Duration
}

// row is one reason, with the ways in which vendors and runtimes give it.
type row struct {
	reason   fleet.Reason
	statuses []int
	words    *regexp.Regexp
}

// table is searched by words first, from the top, since one status serves several reasons.
var table = []row{
	{fleet.ReasonOrgDisabled, nil, words(
		`account_deactivated|account_on_hold|oauth_org_not_allowed|verification_required`, `auth_permanent`,
		`organization has been disabled`, `to use codex with your chatgpt plan`)},
	{fleet.ReasonBillingCycle, nil, words(
		`billing_hard_limit_reached`, ``,
		`reached your specified (workspace )?api usage limits`, `billing hard limit has been reached`,
		`hit your (\S+ )?(monthly )?spend (limit|cap)`, `increase your spend cap to continue`)},
	{fleet.ReasonOutOfCredits, []int{402}, words(
		`insufficient_quota|billing_error`, `billing`,
		`credit balance is too low`, `quota exceeded\. check your plan`, `your workspace is out of credits`,
		`you.re out of (extra usage|usage credits)`, `disabled after a provider auth/billing failure`)},
	{fleet.ReasonAuthFailed, []int{401}, words(
		`authentication_error|authentication_failed|invalid_api_key|cloud_credential_error`, `auth|session_expired`,
		`please run /login`, `oauth token (has )?(been )?(expired|revoked)`, `your access token could not be refreshed`,
		`incorrect api key provided`, `invalid x-api-key`, `api key not valid\. please pass`)},
	{fleet.ReasonRateLimit, []int{429, 503, 529}, words(
		`rate_limit(_error|_exceeded)?|usage_limit_reached|overloaded(_error)?|server_is_overloaded`,
		`rate_limit|overloaded`,
		`you.ve hit your (\S+ )?limit`, `rate limit reached for \S+ (in organization|on (tokens|requests))`,
		`selected model is at capacity`, `the model is overloaded`, `repeated 529 overloaded errors`,
		`experiencing high (demand, which may cause|load(, please use /model|\. switch to))`, `provider \S+ is in cooldown`)},
}

// words matches an error's code where it leads the text or is a member of a body, one of OpenClaw's failover
// reasons, or one of the phrases.
func words(codes, failoverReasons string, phrases ...string) *regexp.Regexp {
	phrases = append(phrases, `^(`+codes+`)(:|$)`, `\b(type|code)["']?: ?["'](`+codes+`)["']`)
	if failoverReasons != "" {
		phrases = append(phrases, `\bfailoverreason: (`+failoverReasons+`)\b`)
	}
	return regexp.MustCompile(strings.Join(phrases, "|"))
}

// statusInText is how Claude Code, Codex and the vendors' Python clients spell a status.
var statusInText = regexp.MustCompile(
	`\bapi error: (?:request rejected \()?(\d{3})\b|\b(?:unexpected status|last status:) (\d{3}) [a-z].*, (?:url|request id): |` +
		`\bexceeded retry limit, last status: (\d{3})\b|\berror code: (\d{3}) - \{`)

// Of classes an error by the vendor's HTTP status, which is 0 if it is not known, and by its text.
// The text may begin with the error's type or code and a colon. A time of day with no zone is read in that of now.
func Of(status int, text string, now time.Time) Refusal {
	const enough = 4 << 10 // a vendor comes to the point, and the rest may be the work's own output
	text = strings.TrimSpace(text[:min(len(text), enough)])
	reason := reasonOf(status, strings.ToLower(text))
	if reason == "" {
		return Refusal{}
	}
	return Refusal{reason, retryTime(text, now)}
}

func reasonOf(status int, text string) fleet.Reason {
	if found := statusInText.FindStringSubmatch(text); status == 0 && found != nil {
		status, _ = strconv.Atoi(strings.Join(found[1:], ""))
	}
	if strings.Contains(text, "request too large for") { // OpenAI calls it a rate limit, but no wait helps
		return ""
	}
	for _, row := range table {
		quotesThePrompt := status == 400 && row.reason == fleet.ReasonRateLimit
		if !quotesThePrompt && row.words.MatchString(text) {
			return row.reason
		}
	}
	for _, row := range table {
		if slices.Contains(row.statuses, status) {
			return row.reason
		}
	}
	return ""
}
