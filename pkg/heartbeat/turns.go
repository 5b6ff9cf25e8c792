package heartbeat

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/turns"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Turns runs the work that an agent gets from elsewhere than its queue, such as replies in a chat,
// so that a hang or a loop in it is found and ended. It is safe for concurrent use.
type Turns struct {
	agent *Agent
	host  socket.Host
	close func()
}

// OpenTurns prepares the agent to run turns. Call Close when the program is done with them.
//
// If the socket in LUBDUB_SOCKET serves the agent, its sidecar judges the turns, and the agent's DB may be nil.
// Otherwise this process judges them and, as under [Agent.Work], writes its own heartbeats until Close.
// A store that is away is no error.
func (a *Agent) OpenTurns(ctx context.Context) (*Turns, error) {
	needsSidecar := errors.Is(a.invalid, errNoDB)
	if a.invalid != nil && !needsSidecar {
		return nil, a.invalid
	}
	host, hangUp, unserved := a.sidecar(ctx, a.instanceSet)
	switch {
	case host != nil:
		return &Turns{a, host, hangUp}, nil
	case needsSidecar:
		return nil, errs.Invalidf("%s has neither a store nor a sidecar: %w", a.name, unserved).
			WithHint("Give NewAgent a DB, or run the program under heartbeat-writer.")
	}
	// A socket that does not serve the agent says more than an inherited instance does.
	covered := (a.instanceSet || errors.Is(unserved, errNoSocket)) && a.covered(ctx)
	p, leave, err := a.join(context.WithoutCancel(ctx), covered)
	if err != nil {
		return nil, err
	}
	return &Turns{a, p.host(), sync.OnceFunc(func() { leave(nil) })}, nil
}

// Close stores what is left to store and, unless [Agent.Work] still runs, reports the exit of the agent's own instance.
func (t *Turns) Close() { t.close() }

// Run runs work as one turn, and returns its error. Reporting never fails the turn, nor waits for the store.
//
// The context that work gets ends with the cause [fleet.ErrTurnAborted] when the turn hangs, loops or is aborted
// by an operator. If work then fails, Run's error matches that too. An error that is a [Failure] with a Reason
// starts that cooldown.
//
// A turn that is run under another's context keeps that one alive. One that is run under
// a [Handler]'s context keeps its claim alive, with no call of [Claim.Progress].
func (t *Turns) Run(ctx context.Context, work func(ctx context.Context, turn *Turn) error) (err error) {
	start, host := activity.Report{Agent: t.agent.name, Turn: random.ID()}, t.host
	claim, handled := ctx.Value(claimKey{}).(*Claim)
	if handled && claim.ClaimedBy == t.agent.name {
		start.Task, start.Token, host = claim.id, claim.token, turns.HostOf(ctx)
	}
	if parent := turns.Current(ctx); parent != nil {
		start.Parent = parent.ID()
	}
	if _, here := host.(*turns.Keeper); !here {
		start.PID = os.Getpid()
	}
	ctx, reporter := turns.Begin(ctx, host, start, t.agent.log)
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
