package proxy

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/refusal"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// errorCode is all that is reported of a vendor's error, since its message can quote the prompt or the key.
var errorCode = regexp.MustCompile(`^[A-Za-z_.]{1,64}$`)

// refused reports an error. problem is the vendor's error object, and status is 0 for one that came in a stream.
func refused(status int, header http.Header, problem value, now time.Time) activity.Report {
	code := cmp.Or(problem.get("code").string(), problem.get("type").string(), problem.get("status").string())
	if !errorCode.MatchString(code) {
		code = ""
	}
	if named := int(problem.get("code").count()); status == 0 && named >= 400 && named < 600 {
		status = named
	}
	class := refusal.Of(status, strings.TrimPrefix(code+": ", ": ")+string(problem), now)
	said := "the model call failed"
	if status != 0 {
		said += " with status " + strconv.Itoa(status)
	}
	return activity.Report{
		Event: activity.EventRefused, Status: status, Reason: string(class.Reason),
		Error:             strings.TrimSuffix(said+": "+code, ": "),
		RetryAfterSeconds: cmp.Or(refusal.Believed(retryAfter(header, problem, now)), class.RetryAfter).Seconds(),
	}
}

// retryAfter returns the vendor's own retry time, or zero.
func retryAfter(header http.Header, problem value, now time.Time) time.Duration {
	number := func(name string) float64 { return value(header.Get(name)).number() }
	if seconds := cmp.Or(number("Retry-After-Ms")/1000, number("Retry-After")); seconds > 0 {
		return human.FromSeconds(seconds)
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return at.Sub(now)
	}
	for detail := range problem.get("details").items() {
		if delay, err := time.ParseDuration(detail.get("retryDelay").string()); err == nil {
			return delay
		}
	}
	return 0
}

// mayPass reports whether trying again can help, so that the turn goes on if the client does.
func mayPass(r activity.Report) bool {
	if r.Reason != "" {
		return r.Reason == string(fleet.ReasonRateLimit)
	}
	return r.Status == 0 || r.Status >= 500 || r.Status == http.StatusRequestTimeout || r.Status == http.StatusConflict
}
