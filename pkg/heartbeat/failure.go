package heartbeat

import (
	"cmp"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/rules/records"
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

// readFailure turns an error into the end of a claim and the cooldowns that it names.
func readFailure(cause error, model string) (end records.Ending, causes []records.Cause, invalid error) {
	end = records.Ending{Outcome: records.Errored, Why: "failed"}
	if cause != nil {
		end.Why = secret.Mask(cause.Error())
	}
	if errors.Is(cause, fleet.ErrTimeout) {
		end.Outcome = records.TimedOut
	}
	for _, f := range failuresIn(cause) {
		end.Permanent = end.Permanent || f.Permanent
		if f.Reason == "" {
			if f.RetryAfter < 0 || f.RetryAfter > human.MaxDuration {
				return end, nil, errs.Invalidf("the retry time %s is out of range", f.RetryAfter)
			}
			end.Delay = max(end.Delay, f.RetryAfter)
			continue
		}
		named := records.Cause{Reason: human.Tidy(f.Reason), Model: cmp.Or(f.Model, model), RetryAfter: f.RetryAfter}
		if err := named.Check(); err != nil {
			return end, nil, err
		}
		causes = append(causes, named)
	}
	return end, causes, nil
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
