package work

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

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
	calls := &modelCalls{watch: w, stop: stop, inModel: map[string]bool{}}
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
	if _, hasReason := errors.AsType[*heartbeat.Failure](err); exit != nil && !hasReason && calls.refusal != nil {
		err = refusedBy(*calls.refusal, err)
	}
	return result, err
}

// modelCalls stands between one run's proxy and the host.
type modelCalls struct {
	watch *watch
	stop  context.CancelCauseFunc

	mu      sync.Mutex
	inModel map[string]bool  // for each open turn, whether it waits for its model
	refusal *activity.Report // a vendor's, until a call succeeds
}

// Report ends the command when a turn is aborted, or when a vendor asks for a longer wait than the claim should sit out.
func (m *modelCalls) Report(ctx context.Context, batch activity.Batch) (activity.Reply, error) {
	reply, err := m.watch.host.Report(ctx, batch)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range batch.Reports {
		switch {
		case r.Event == activity.EventModel, r.Event == activity.EventTool:
			m.inModel[r.Turn] = r.Event == activity.EventModel
		case r.Event == activity.EventEnd:
			delete(m.inModel, r.Turn)
		case r.Event == activity.EventResult && r.Outcome == activity.OutcomeOK:
			m.refusal = nil
			m.watch.printed.Store(true)
		case r.Event == activity.EventRefused && r.Reason != "":
			m.refusal = &r
			wait := human.FromSeconds(r.RetryAfterSeconds)
			if wait > agentapi.LimitsNow(ctx, m.watch.host, r.Agent).Functional.Duration() {
				m.stop(refusedBy(r, fmt.Errorf("%s, and may not be tried again for %s", r.Error, human.Rough(wait))))
			}
		}
	}
	m.watch.inProxiedTurn.Store(len(m.inModel) > 0)
	m.watch.inProxiedCall.Store(len(m.inModel) > 0 && !slices.Contains(slices.Collect(maps.Values(m.inModel)), false))
	for _, abort := range reply.Abort {
		if _, ours := m.inModel[abort.Turn]; ours {
			m.stop(agentapi.AbortError(abort))
		}
	}
	return reply, err
}

func refusedBy(r activity.Report, failure error) error {
	return &heartbeat.Failure{Err: failure, Reason: fleet.Reason(r.Reason), RetryAfter: human.FromSeconds(r.RetryAfterSeconds)}
}
