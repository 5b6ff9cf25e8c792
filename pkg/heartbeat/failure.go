package heartbeat

import (
	"cmp"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Failure is an error that says more than that a task failed. Return it from a
// handler or give it to [Claim.Fail], wrapped or not. Join several with
// [errors.Join] to start several cooldowns.
type Failure struct {
	Err error
	// Permanent ends the task as failed, whatever attempts it has left.
	Permanent bool
	// Reason starts a cooldown. A rate limit or a lack of credit uses no attempt.
	// With none, an error in a vendor's words of refusal gets the reason that those stand for.
	Reason fleet.Reason
	// Model is the model to cool. The default is [Claim.Model]; with neither, the agent cools.
	Model string
	// RetryAfter is a vendor's retry time. It replaces the reason's ladder.
	// With no Reason it delays this task alone, which uses an attempt and cools nothing.
	RetryAfter time.Duration
}

// Permanent marks err as one that trying again cannot mend.
func Permanent(err error) error { return &Failure{Err: err, Permanent: true} }

func (f *Failure) Error() string {
	if f.Err == nil {
		return cmp.Or(string(f.Reason), "failed")
	}
	return f.Err.Error()
}

// Unwrap returns Err.
func (f *Failure) Unwrap() error { return f.Err }

// failRequest says what an error and the Failures in it ask for.
func failRequest(cause error) agentapi.FailRequest {
	request := agentapi.FailRequest{TimedOut: errors.Is(cause, fleet.ErrTimeout), Looped: errors.Is(cause, agentapi.ErrLooped)}
	if cause != nil {
		request.Error = cause.Error()
	}
	for _, f := range failuresIn(cause) {
		request.Permanent = request.Permanent || f.Permanent
		switch retryAfter := agentapi.SecondsOf(f.RetryAfter); {
		case f.Reason != "":
			request.Cooldowns = append(request.Cooldowns,
				agentapi.CauseRequest{Reason: f.Reason, Model: f.Model, RetryAfter: retryAfter})
		case retryAfter < 0 || retryAfter > request.RetryAfter: // the host refuses a negative one
			request.RetryAfter = retryAfter
		}
	}
	return request
}

// failuresIn finds every Failure in an error's tree, where errors.As stops at the first.
func failuresIn(err error) (found []*Failure) {
	if f, ok := err.(*Failure); ok { //nolint:errorlint // this is the walk
		found = append(found, f)
	}
	switch wrapper := err.(type) { //nolint:errorlint // this is the walk
	case interface{ Unwrap() error }:
		found = append(found, failuresIn(wrapper.Unwrap())...)
	case interface{ Unwrap() []error }:
		for _, inner := range wrapper.Unwrap() {
			found = append(found, failuresIn(inner)...)
		}
	}
	return found
}
