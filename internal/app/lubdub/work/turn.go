package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/host/stream"
	"github.com/lubdub-go/lubdub/internal/proc/ps"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// handleStream runs the command as a turn that serves the claim. It is one process, so the abort of any of its turns ends it.
func (c *Command) handleStream(ctx context.Context, claim *heartbeat.Claim, out *output, w *watch) (string, error) {
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	session := host.SessionOf(ctx)
	begin := func(start activity.Report) stream.Reporter {
		start.Agent, start.Turn = claim.ClaimedBy, random.ID()
		inTurn, turn := session.Link.Begin(running, start)
		context.AfterFunc(inTurn, func() {
			if why := context.Cause(inTurn); errors.Is(why, fleet.ErrTurnAborted) {
				stop(why)
			}
		})
		return watchedTurn{turn, w}
	}
	turn := begin(activity.Report{Task: claim.ID, Token: claim.Token})
	setup := stream.Setup{
		Turn: turn, Begin: func(parent string) stream.Reporter { return begin(activity.Report{Parent: parent}) },
		Transcript: out.transcript, Script: c.Stream.IsScript(c.Argv),
		Model: claim.Model, ToolAllowance: c.timeoutAsAllowance(ctx, claim),
		LongWait: agentapi.LimitsNow(ctx, session, claim.ClaimedBy).Functional.Duration(), GiveUp: func() { stop(nil) },
	}
	if _, err := ps.Received(nil); err == nil {
		setup.Received = func() int64 { return w.received() }
	}
	w.stream = c.Stream.Start(setup)

	exit, stopped := c.run(running, claim, w, w.stream, out.stderr)
	told := w.stream.End()
	if w.stream.Over() && stopped != nil && !errors.Is(stopped, errStopping) {
		_, _ = io.WriteString(out.transcript, "[the run was over, but the command had not exited, and was ended]\n")
		exit, stopped = nil, nil
	}
	out.close()
	result, err := "", stopped
	if stopped == nil {
		result, err = c.streamOutcome(exit, told, out)
	}
	err = noteDenials(ctx, claim, told, err)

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

// watchedTurn shows a turn's reports to the watch as well, for --silence.
type watchedTurn struct {
	*agentapi.Turn
	watch *watch
}

func (t watchedTurn) Send(report activity.Report) {
	if report.Event != activity.EventRefused {
		t.watch.printed.Store(true)
	}
	t.Turn.Send(report)
}

// streamEnv returns the variables that the CLI needs, but for those that the user has set.
func (c *Command) streamEnv() []string {
	env := slices.DeleteFunc(slices.Clone(c.Stream.Env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return os.Getenv(name) != ""
	})
	if c.Stream.Hooks {
		env = append(env, c.pluginEnv()...)
	}
	return env
}

// streamOutcome needs both the stream and the exit status to tell of a success.
func (c *Command) streamOutcome(exit error, told stream.Outcome, out *output) (string, error) {
	switch {
	case told.Error != "":
		failure := fmt.Errorf("%s reported an error: %s", c.Stream.Name, secret.Mask(told.Error))
		if told.Permanent {
			return "", heartbeat.Permanent(failure)
		}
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

// noteDenials shows in the task what the agent could not do, since its answer may not say so.
func noteDenials(ctx context.Context, claim *heartbeat.Claim, told stream.Outcome, failure error) error {
	const patience = 5 * time.Second
	if len(told.Denied) == 0 {
		return failure
	}
	note := limits.Cut("was refused permission to use "+strings.Join(told.Denied, ", "), limits.MaxStep)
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
