package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/host/stream"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// handleStream runs the command as a turn that serves the claim.
func (c *Command) handleStream(ctx context.Context, claim *heartbeat.Claim, out *output, w *watch) (string, error) {
	start := activity.Report{Agent: claim.ClaimedBy, Turn: random.ID(), Task: claim.ID, Token: claim.Token}
	running, turn := host.SessionOf(ctx).Link.Begin(ctx, start)
	toolAllowance := c.timeoutAsAllowance(ctx, claim)
	run := c.Stream.Start(func(report activity.Report) {
		switch report.Event {
		case activity.EventTool:
			report.ExpectSeconds = max(report.ExpectSeconds, toolAllowance.Seconds())
		case activity.EventModel, activity.EventRefused:
			report.Model = claim.Model // the fleet's name for it, by which it cools
		}
		w.printed.Store(true)
		turn.Send(report)
	}, out.transcript)
	w.excused, w.finished = run.Excused, run.Finished

	exit, stopped := c.run(running, claim, w, run, out.stderr)
	told := run.End()
	if told.Finished && stopped != nil && !errors.Is(stopped, errStopping) {
		_, _ = io.WriteString(out.transcript, "[the run was over, but the command had not exited, and was ended]\n")
		exit, stopped = nil, nil
	}
	out.close()
	result, err := "", stopped
	if stopped == nil {
		result, err = c.streamOutcome(exit, told, out)
	}
	if len(told.Denied) > 0 {
		err = noteDenied(ctx, claim, told.Denied, err)
	}

	end := activity.Report{Outcome: activity.OutcomeOK}
	if err != nil {
		end = activity.Report{Outcome: activity.OutcomeError, Error: err.Error()}
	}
	if stopped != nil {
		end.Outcome = activity.OutcomeAborted
	}
	turn.End(end)
	return result, err
}

// streamOutcome needs both the stream and the exit status to tell of a success.
func (c *Command) streamOutcome(exit error, told stream.Outcome, out *output) (string, error) {
	switch {
	case told.Error != "":
		failure := fmt.Errorf("%s reported an error: %s", c.Stream.Name, secret.Mask(told.Error))
		reason := cmp.Or(c.reasonIn(told.Error), told.Refusal.Reason)
		if reason == "" {
			return "", c.withReason(failure, exit, out)
		}
		return "", &heartbeat.Failure{Err: failure, Reason: reason, RetryAfter: told.Refusal.RetryAfter}
	case exit != nil:
		return "", c.withReason(exitError(exit, out.lastWords()), exit, out)
	case told.Unusable != "":
		return "", heartbeat.Permanent(fmt.Errorf("%s succeeded, but its answer %s", c.Stream.Name, told.Unusable))
	case !told.Finished:
		return "", fmt.Errorf("the command exited with status 0, but printed no whole stream as `%s` does", c.Stream.Command)
	}
	answer := out.masker.Mask(told.Answer)
	return asResult(answer, len(answer))
}

// noteDenied shows in the task what the agent was not allowed to do, since its answer may not say so.
func noteDenied(ctx context.Context, claim *heartbeat.Claim, tools []string, failure error) error {
	const patience = 5 * time.Second
	note := limits.Cut("was refused permission to use "+strings.Join(tools, ", "), limits.MaxStep)
	if failure != nil {
		return fmt.Errorf("%w; it %s", failure, note)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = claim.Progress(ctx, heartbeat.Progress{Step: note}) // the output says so too, and the result matters more
	return nil
}

// hintAtStream says once that a plain command's output could be read better.
func (c *Command) hintAtStream(stdout []byte) {
	if format := stream.Recognise(stdout); format != nil {
		c.hinted.Do(func() {
			c.Log.Warn("the command prints a stream of events, which is taken for plain output",
				"next", "Add --stream "+format.Name+" to have its answer as the result, and its tools and limits understood.")
		})
	}
}
