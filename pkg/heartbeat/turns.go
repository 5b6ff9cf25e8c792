package heartbeat

import (
	"context"
	"errors"
	"sync"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Turns runs the work that an agent gets from elsewhere than its queue, such as replies in a chat,
// so that a hang or a loop in it is found and ended. It is safe for concurrent use.
type Turns struct {
	agent   *Agent
	session *host.Session
	close   func()
}

// OpenTurns prepares the agent to run turns. Call Close when the program is done with them.
//
// If the socket in LUBDUB_SOCKET serves the agent, its sidecar judges the turns, and the agent's DB may be nil.
// Otherwise this process judges them and, as under [Agent.Work], writes its own heartbeats until Close.
// A store that is away is no error.
func (a *Agent) OpenTurns(ctx context.Context) (*Turns, error) {
	if a.invalid != nil && !errors.Is(a.invalid, errNoDB) {
		return nil, a.invalid
	}
	session, leave, err := a.member.Join(context.WithoutCancel(ctx), host.ForTurns)
	if err != nil {
		return nil, err
	}
	return &Turns{a, session, sync.OnceFunc(func() { leave(stoppedWorking) })}, nil
}

// Close stores what is left to store. Once no agent of this process works or has turns, it reports the instance's exit.
func (t *Turns) Close() { t.close() }

// Run runs work as one turn, and returns its error. Reporting never fails the turn.
//
// The context that work gets ends with the cause [fleet.ErrTurnAborted] when the turn hangs, loops, spends a budget
// or is stopped by an operator. If work then fails, Run's error matches that too. An error that is a [Failure] with
// a Reason starts that cooldown.
//
// A turn that is run under another's context keeps that one alive. One that is run under
// a [Handler]'s context keeps its claim alive, with no call of [Claim.Progress].
func (t *Turns) Run(ctx context.Context, work func(ctx context.Context, turn *Turn) error) (err error) {
	start, link := activity.Report{Agent: t.agent.name, Turn: random.ID()}, t.session.Link
	start.Budget = append([]string{}, t.agent.budget...) // never nil, so that it also lifts an earlier process's
	claim, handled := ctx.Value(claimKey{}).(*Claim)
	if handled && claim.ClaimedBy == t.agent.name {
		start.Task, start.Token, link = claim.held.Task, claim.held.Token, host.SessionOf(ctx).Link
	}
	if parent := agentapi.TurnOf(ctx); parent != nil {
		start.Parent = parent.ID()
	}
	ctx, reporter := link.Begin(ctx, start)
	turn := &Turn{reporter: reporter}
	end := activity.Report{Outcome: activity.OutcomeError, Error: "the turn panicked"}
	defer func() { reporter.End(end) }()

	err = work(timing.WithWaiter(ctx, turn.Wait), turn)
	switch stopped := context.Cause(ctx); {
	case err == nil:
		end = activity.Report{Outcome: activity.OutcomeOK}
	case stopped == nil:
		turn.noteRefusals(err, turn.lastModel())
		end.Error = err.Error()
	default:
		end = activity.Report{Outcome: activity.OutcomeAborted, Error: stopped.Error()}
		if errors.Is(stopped, fleet.ErrTurnAborted) && !errors.Is(err, stopped) {
			err = errs.Errorf("%w (%w)", stopped, err)
		}
	}
	return err
}

type claimKey struct{}
