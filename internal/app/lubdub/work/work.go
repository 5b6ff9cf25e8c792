// Package work makes a command the handler of an agent's tasks.
package work

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/cli"
	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/loop"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// rateLimited is EX_TEMPFAIL, the status with which a command reports a rate limit.
const rateLimited = 75

// Command runs a program once for each task.
type Command struct {
	DB     *fleet.DB
	Argv   []string
	Env    []string
	Stderr io.Writer
	// Silence, if not zero, is how long the program may print nothing.
	Silence time.Duration
	Rules   []Rule
}

// Rule starts a cooldown when a failed program's stderr matches.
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
	if rule.Pattern, err = regexp.Compile(pattern); err != nil {
		return rule, errs.Invalidf("%w", err)
	}
	return rule, nil
}

var errSilent = errors.New("silent")

// Handle is a heartbeat.Handler. Users' text reaches the program on stdin and in its environment, never as an argument.
func (c Command) Handle(ctx context.Context, claim *heartbeat.Claim) (string, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	out := newOutput(c.Silence, func() { stop(errSilent) })
	defer out.close()

	cmd := proc.Command(ctx, c.Argv)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(claim.Description), out.stdout(), out.stderr(c.Stderr)
	cmd.Env = append(c.Env[:len(c.Env):len(c.Env)],
		"LUBDUB_TASK_ID="+claim.ID, fmt.Sprint("LUBDUB_TASK_TOKEN=", claim.Token), "LUBDUB_MODEL="+claim.Model,
		"LUBDUB_CHECKPOINT="+strings.ReplaceAll(claim.Checkpoint, "\x00", "\uFFFD"))

	var reporter sync.WaitGroup
	reporting, stopReporting := context.WithCancel(ctx)
	reporter.Go(func() { c.reportProgress(reporting, claim, out.printed) })
	err := cmd.Run()
	stopReporting()
	reporter.Wait()

	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errSilent) && err != nil:
		return "", silence(claim.Model, fmt.Errorf("the command printed nothing for %s", human.Duration(c.Silence)))
	case cause != nil && err != nil:
		return "", cause
	}
	return c.outcome(err, out, claim.Model)
}

// reportProgress turns output into progress, at a rate that a chatty program cannot raise.
func (c Command) reportProgress(ctx context.Context, claim *heartbeat.Claim, printed chan struct{}) {
	for {
		threshold := records.From(c.DB).Policy().Agent(claim.ClaimedBy).FunctionalThreshold
		if !loop.Sleep(ctx, min(5*time.Second, threshold/5)) {
			return
		}
		select {
		case <-printed:
		case <-ctx.Done():
			return
		}
		// Work itself notices a lost claim.
		if errors.Is(claim.Progress(ctx, heartbeat.Progress{}), fleet.ErrUnavailable) {
			signal(printed)
		}
	}
}

func (c Command) outcome(runErr error, out *output, model string) (string, error) {
	silent := c.Silence > 0 && out.size+len(out.tail) == 0
	if runErr == nil && !silent {
		if out.size > limits.MaxText {
			// Running it again would only repeat its effects.
			return "", heartbeat.Permanent(fmt.Errorf("the command succeeded, but printed %d bytes, and a result can have %d: have it store its output and print a reference", out.size, limits.MaxText))
		}
		return string(out.result), nil
	}
	status := proc.StatusOf(runErr)
	failure := fmt.Errorf("the command %s", proc.Exit{Status: status})
	if status == proc.StatusUnknown {
		failure = fmt.Errorf("the command failed: %w", runErr)
	}
	const shown = 2 << 10
	if said := strings.TrimSpace(cli.Redact(string(out.tail))); said != "" {
		failure = fmt.Errorf("%w: %s", failure, strings.ToValidUTF8(said[max(0, len(said)-shown):], ""))
	}
	if runErr != nil {
		for _, rule := range c.Rules {
			if rule.Pattern.Match(out.tail) {
				return "", &heartbeat.Failure{Err: failure, Reason: rule.Reason}
			}
		}
	}
	switch {
	case status == rateLimited:
		return "", &heartbeat.Failure{Err: failure, Reason: fleet.ReasonRateLimit}
	case silent:
		return "", silence(model, fmt.Errorf("%w, and printed nothing", failure))
	default:
		return "", failure
	}
}

// silence cools the agent briefly and, if one is known, the model for longer.
func silence(model string, err error) error {
	if model != "" {
		err = &heartbeat.Failure{Err: err, Reason: fleet.ReasonModelSilence}
	}
	return &heartbeat.Failure{Err: err, Reason: fleet.ReasonAgentSilence}
}
