package work

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/api"
	"github.com/lubdub-go/lubdub/internal/api/front"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// serve gives one run of the command a socket, in place of the store's password, and returns its environment.
// Each run has its own, so that whoever waits or reports there is known to work for that run's claim.
func (c *Command) serve(handling context.Context, claim *heartbeat.Claim, w *watch) (env []string, stop func()) {
	listener, err := socket.ListenPrivately()
	if err != nil {
		c.warnedOfSocket.Do(func() { c.Log.Warn("commands get no socket of their own", timing.ErrorAttrs(err)...) })
		return c.Env, func() {}
	}
	run := &runAPI{API: host.SessionOf(handling), handling: handling, claim: claim, watch: w, open: map[string]bool{}}
	w.progress = openProgressFile(claim, filepath.Dir(listener.Path))
	// A command that is told to end may still save a checkpoint, so this outlasts handling.
	stopServing := timing.Go(handling, func(ctx context.Context) {
		routes := withHook(handling, w.stream, api.SocketHandler(ctx, run, c.Log))
		if err := front.Serve(ctx, listener, routes, 0, c.Log); err != nil {
			c.Log.Warn("a command has lost its socket", timing.ErrorAttrs(err)...)
		}
	})
	return append(socket.Offer(c.Env, listener.Path), w.progress.env()...), func() {
		w.progress.close(handling)
		stopServing()
		run.endTurns()
	}
}

// runAPI is the worker's host as one run of the command sees it.
type runAPI struct {
	agentapi.API
	handling context.Context // the handler's, which knows the claim's waits
	claim    *heartbeat.Claim
	watch    *watch

	mu   sync.Mutex
	open map[string]bool // the ids of the turns that serve the claim
}

// Binding names the claim's agent alone, which makes that the command's default.
func (r *runAPI) Binding(ctx context.Context) (socket.Binding, error) {
	binding, err := r.API.Binding(ctx)
	binding.Agents = []string{r.claim.ClaimedBy}
	return binding, err
}

// Task counts a wait for another task as a wait of the claim. It lapses unless the waiter asks again.
func (r *runAPI) Task(ctx context.Context, id string, wait time.Duration) (fleet.Task, error) {
	if wait > 0 {
		const nextPoll = time.Second // a long wait is many polls, and still one wait
		defer time.AfterFunc(nextPoll, timing.BeginWait(r.handling, "task "+id))
	}
	return r.API.Task(ctx, id, wait)
}

// Report makes the command's turns serve its claim. They last as long as the worker's process does, not as the one
// that reports them: a script that dies in a turn must not take the claim from a command that goes on.
func (r *runAPI) Report(ctx context.Context, batch activity.Batch) (activity.Reply, error) {
	batch.Reports = slices.Clone(batch.Reports)
	for i := range batch.Reports {
		report := &batch.Reports[i]
		report.Agent = cmp.Or(report.Agent, r.claim.ClaimedBy)
		ours := report.Agent == r.claim.ClaimedBy && cmp.Or(report.Task, r.claim.ID) == r.claim.ID
		if ours && report.Event == activity.EventStart {
			report.Task, report.Token, report.PID = r.claim.ID, r.claim.Token, os.Getpid()
		}
	}
	reply, err := r.API.Report(ctx, batch)
	if err != nil {
		return reply, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, report := range batch.Reports {
		switch {
		case report.Event == activity.EventEnd:
			delete(r.open, report.Turn)
		case report.Task == r.claim.ID && len(r.open) < activity.MaxTurns:
			r.open[report.Turn] = true
		}
	}
	r.watch.inTurn.Store(len(r.open) > 0)
	return reply, nil
}

// endTurns ends the turns that the command has left open.
func (r *runAPI) endTurns() {
	var batch activity.Batch
	r.mu.Lock()
	for id := range r.open {
		batch.Reports = append(batch.Reports, activity.Report{
			Agent: r.claim.ClaimedBy, Turn: id, Event: activity.EventEnd,
			Outcome: activity.OutcomeAborted, Error: "its command ended",
		})
	}
	r.mu.Unlock()
	if len(batch.Reports) > 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.handling), time.Second)
		defer cancel()
		_, _ = r.API.Report(ctx, batch) // a host that is away has forgotten them
	}
}
