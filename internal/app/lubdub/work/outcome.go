package work

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// rateLimited is EX_TEMPFAIL, the status with which a command reports a rate limit.
const rateLimited = 75

// Rule starts a cooldown when the end of a failed program's output matches.
type Rule struct {
	Reason  fleet.Reason
	Pattern *regexp.Regexp
}

// ParseRule reads REASON=REGEX.
func ParseRule(text string) (Rule, error) {
	reason, pattern, _ := strings.Cut(text, "=")
	rule := Rule{Reason: fleet.Reason(human.Tidy(reason))}
	err := records.Cause{Reason: rule.Reason}.Check()
	switch {
	case pattern == "":
		return rule, errs.Invalidf("%.64q is not REASON=REGEX", text)
	case err != nil:
		return rule, err
	}
	rule.Pattern, err = regexp.Compile(pattern)
	if err != nil {
		return rule, errs.Invalidf("%w", err)
	}
	return rule, nil
}

// reasonIn returns the reason of the first rule that matches one of texts. An earlier text wins.
func (c *Command) reasonIn(texts ...string) fleet.Reason {
	for _, text := range texts {
		for _, rule := range c.Rules {
			if rule.Pattern.MatchString(text) {
				return rule.Reason
			}
		}
	}
	return ""
}

// withReason adds to a failure the cooldown that the command's last output or its status calls for.
func (c *Command) withReason(failure, exit error, out *output) error {
	reason := c.reasonIn(out.stderrEnd.last(keptOfStderr), out.stdoutEnd.last(keptOfStdout))
	if reason == "" && proc.StatusOf(exit) == rateLimited {
		reason = fleet.ReasonRateLimit
	}
	if reason == "" {
		return failure
	}
	return &heartbeat.Failure{Err: failure, Reason: reason}
}

// plainOutcome reads how a plain command ended.
func (c *Command) plainOutcome(exit error, out *output, model string) (string, error) {
	printedNothing := out.result.size == 0 && len(out.stderrEnd.kept) == 0
	switch {
	case c.Silence > 0 && printedNothing && proc.StatusOf(exit) != rateLimited:
		return "", silence(model, fmt.Errorf("%w, and printed nothing", exitError(exit, "")))
	case exit != nil:
		return "", c.withReason(exitError(exit, out.lastWords()), exit, out)
	}
	return asResult(string(out.result.kept), out.result.size)
}

// asResult refuses for good a result that is too large: running the command again would only repeat its effects.
func asResult(result string, size int) (string, error) {
	if size > limits.MaxText {
		return "", heartbeat.Permanent(fmt.Errorf("the command succeeded, but printed %d bytes, and a result can have %d: "+
			"have it store its output and print a reference", size, limits.MaxText))
	}
	return result, nil
}

func exitError(exit error, said string) error {
	status := proc.StatusOf(exit)
	failure := fmt.Errorf("the command %s", proc.Exit{Status: status})
	if status == proc.StatusUnknown {
		failure = fmt.Errorf("the command failed: %w", exit)
	}
	if said == "" {
		return failure
	}
	return fmt.Errorf("%w: %s", failure, said)
}

// silence cools the agent briefly and, if one is known, the model for longer.
func silence(model string, err error) error {
	if model != "" {
		err = &heartbeat.Failure{Err: err, Reason: fleet.ReasonModelSilence}
	}
	return &heartbeat.Failure{Err: err, Reason: fleet.ReasonAgentSilence}
}
