package work

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/host/proxy"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// handleProxied runs the command behind a proxy of its own, whose turns serve the claim. The abort of any of them ends
// the command and fails the attempt: a script that catches the error and exits 0 has not done its task.
func (c *Command) handleProxied(ctx context.Context, claim *heartbeat.Claim, out *output, w *watch) (string, error) {
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	calls := &modelCalls{watch: w, stop: stop, turns: map[string]proxiedTurn{}}
	w.calls = calls
	var err error
	w.proxy, err = proxy.Start(proxy.Options{
		Host: calls, Agent: claim.ClaimedBy, Upstreams: c.Upstreams, Log: c.Log,
		Claim: func(string, string) (string, int64) { return claim.ID, claim.Token },
	})
	if err != nil {
		return "", err
	}
	w.allowance = c.timeoutAsAllowance(ctx, claim)
	exit, stopped := c.run(running, claim, w, io.MultiWriter(w, out.stdout), out.stderr)
	out.close()
	if stopped == nil && ctx.Err() == nil {
		stopped = context.Cause(running)
	}
	w.proxy.Close(exit != nil || stopped != nil)
	if stopped != nil {
		return "", stopped
	}
	result, err := c.plainOutcome(exit, out, claim.Model)
	swallowed := err == nil && calls.unfinished != ""
	if swallowed {
		result, err = "", fmt.Errorf("the command exited with status 0, but %s", calls.unfinished)
	}
	if _, hasReason := errors.AsType[*heartbeat.Failure](err); (exit != nil || swallowed) && !hasReason && calls.refusal != nil {
		err = refusedBy(*calls.refusal, err)
	}
	return result, err
}

// modelCalls stands between one run's proxy and the host.
type modelCalls struct {
	watch *watch
	stop  context.CancelCauseFunc

	mu       sync.Mutex
	turns    map[string]proxiedTurn // that are open
	answered bool                   // a model has replied in this run

	// These stand until a model replies.
	refusal    *activity.Report // a vendor's, with a reason for a cooldown
	unfinished string           // the error of a call that the work cannot have done without
}

type proxiedTurn struct {
	inTool, usedTools bool
	// retryBy is set after a failed call. The wire does not show that a client has given up, so the turn lapses then.
	retryBy time.Time
}

// Report ends the command when a turn is aborted.
func (m *modelCalls) Report(ctx context.Context, batch activity.Batch) (activity.Reply, error) {
	reply, err := m.watch.host.Report(ctx, batch)
	for _, r := range batch.Reports {
		if r.Event == activity.EventRefused {
			m.noteFailure(r, agentapi.LimitsNow(ctx, m.watch.host, r.Agent).Functional.Duration())
		} else {
			m.note(r)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, abort := range reply.Abort {
		if _, ours := m.turns[abort.Turn]; ours {
			m.stop(agentapi.AbortError(abort))
		}
	}
	return reply, err
}

func (m *modelCalls) note(r activity.Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case r.Event == activity.EventModel:
		m.turns[r.Turn] = proxiedTurn{usedTools: m.turns[r.Turn].usedTools}
	case r.Event == activity.EventTool:
		m.turns[r.Turn] = proxiedTurn{inTool: true, usedTools: true}
	case r.Event == activity.EventEnd:
		delete(m.turns, r.Turn)
	case r.Event == activity.EventResult && (r.Outcome == activity.OutcomeOK || r.Outcome == activity.OutcomeAborted):
		m.answered, m.refusal, m.unfinished = true, nil, "" // a client may leave a reply once it has heard enough
		m.watch.printed.Store(true)
	}
}

// noteFailure ends the command if a vendor asks for a longer wait than the claim should sit out.
func (m *modelCalls) noteFailure(r activity.Report, functional time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	turn, wait := m.turns[r.Turn], human.FromSeconds(r.RetryAfterSeconds)
	turn.retryBy = time.Now().Add(wait + functional/2)
	if m.turns[r.Turn] = turn; turn.usedTools || !m.answered {
		m.unfinished = r.Error
	}
	if r.Reason == "" {
		return
	}
	if m.refusal = &r; wait > functional {
		m.stop(refusedBy(r, fmt.Errorf("%s, and may not be tried again for %s", r.Error, human.Rough(wait))))
	}
}

// state reports whether a turn is open, and whether all that are wait for their model. m may be nil.
func (m *modelCalls) state() (inTurn, inModel bool) {
	if m == nil {
		return false, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	inTool := false
	for id, turn := range m.turns {
		if inTool = inTool || turn.inTool; !turn.retryBy.IsZero() && time.Now().After(turn.retryBy) {
			delete(m.turns, id)
		}
	}
	return len(m.turns) > 0, len(m.turns) > 0 && !inTool
}

func refusedBy(r activity.Report, failure error) error {
	return &heartbeat.Failure{Err: failure, Reason: fleet.Reason(r.Reason), RetryAfter: human.FromSeconds(r.RetryAfterSeconds)}
}
