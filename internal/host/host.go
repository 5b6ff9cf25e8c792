package host

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/succession"
	"github.com/lubdub-go/lubdub/internal/host/turns"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Options describe an instance.
type Options struct {
	// Instance is its id. The default is a new one.
	Instance string
	Agents   []string
	// Machine and PID name the process that it vouches for. A PID of 0 is none.
	Machine string
	PID     int
	Release string
	// Budget has limits for each of its agents, such as "$20/day", beside the policy's.
	Budget []string
	// Probe, unless it is nil, withholds the beats while it fails.
	Probe func(context.Context) error
	Log   *slog.Logger
}

// Host is one instance: one run of one process, however many agents it works for. It is safe for concurrent use.
type Host struct {
	*Verbs
	Writer *Writer
	Turns  *turns.Manager
	// Lock, if it is set before Run, lets a successor report the exit should this process be killed.
	Lock *succession.Lock

	log          *slog.Logger
	budget       []string
	turnsStarted sync.Once
	stopTurns    func()
}

var _ agentapi.API = (*Host)(nil)

// New returns a Host. It does not contact the store. End it with Exit or Close.
func New(db *fleet.DB, o Options) (*Host, error) {
	writer, err := NewWriter(db, o)
	if err != nil {
		return nil, err
	}
	limits, err := spend.ParseLimits(o.Budget)
	if err != nil {
		return nil, err
	}
	h := &Host{Verbs: NewVerbs(db, writer.Instance(), ""), Writer: writer, log: o.Log, stopTurns: func() {}}
	h.Turns = turns.New(h.store, h.instance, o.Agents, o.Log)
	h.serves, h.budget = h.Turns.Binding, o.Budget
	h.Turns.Meter().SetLimits("", limits)
	return h, nil
}

// SetAgents changes whom the instance beats for and serves.
func (h *Host) SetAgents(agents []string) error {
	if err := h.Writer.SetAgents(agents); err != nil {
		return err
	}
	h.Turns.SetAgents(agents)
	return nil
}

// Run closes the instances that were killed before this one, and beats until ctx ends. It fails as [Writer.Run] does,
// and may then be called again. A Host that is never run keeps the turns of an instance for which another beats.
func (h *Host) Run(ctx context.Context) error {
	h.startTurns(ctx) // to clear what an earlier host of this instance has left

	if machine, _ := os.Hostname(); h.Writer.spec.Host != machine { // the locks here prove nothing of another machine
		return h.Writer.Run(ctx)
	}
	defer timing.Go(ctx, h.Lock.KeepFresh)()
	return succession.Run(ctx, h.store, h.Writer, h.Turns.Meter().Settle, h.log)
}

// startTurns runs the Manager until Close, so that it has every report, and nothing that happens to it stops the beats.
func (h *Host) startTurns(ctx context.Context) {
	h.turnsStarted.Do(func() { h.stopTurns = timing.Go(ctx, h.keepTurns()) })
}

// Report implements [agentapi.API]. A wait ends with the first reason to stop. Trouble with the store only hides lost claims.
func (h *Host) Report(ctx context.Context, batch activity.Batch) (activity.Reply, error) {
	if len(batch.Reports)+len(batch.Listening)+len(batch.Leaving) > 0 || batch.Proxy {
		h.startTurns(ctx)
	}
	if len(batch.Claims) == 0 {
		reply, err := h.Turns.Report(ctx, batch)
		h.forgetLost(reply.Abort)
		return reply, err
	}
	if err := batch.Check(); err != nil {
		return activity.Reply{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var lost []activity.LostClaim
	var watching sync.WaitGroup
	watching.Go(func() {
		for err := error(nil); ; {
			if lost, err = h.awaitLoss(ctx, batch); len(lost) > 0 {
				stop()
			}
			if err == nil || batch.WaitSeconds == 0 || !timing.Sleep(ctx, timing.Interval) {
				return
			}
		}
	})
	// The claims get the time for one read, even if the turns' answer comes at once.
	oneRead := time.Now().Add(timing.Interval / 5)
	reply, err := h.Turns.Report(ctx, batch)
	defer time.AfterFunc(time.Until(oneRead), stop).Stop()
	watching.Wait()
	reply.Lost = lost
	return reply, err
}

// forgetLost keeps a claim that is gone from being taken for the agent's present one.
func (h *Host) forgetLost(aborts []activity.Abort) {
	for _, abort := range aborts {
		if abort.ClaimLost {
			h.forget(abort.Task, abort.Token)
		}
	}
}

// Close stores what is left of the turns, and reports no exit. Call it after Run has returned.
func (h *Host) Close() {
	h.turnsStarted.Do(func() {})
	h.stopTurns()
}

// ErrNeverStored means that there was no exit to report, since the store's settings never worked.
var ErrNeverStored = errors.New("the instance was never stored")

// Exit is Close for a process that has ended. It stores the exit, which releases the instance's tasks.
// It tries for a short time only: whoever waits for this program is waiting to restart the agent.
func (h *Host) Exit(ctx context.Context, exit records.Exit) error {
	h.Close()
	if exit.Planned && !exit.Unasked {
		h.Lock.Stopping() // for a successor, should the store not hear of it
	}
	status, patience := h.Writer.Status(), 5*time.Second
	switch {
	case errors.Is(status.Err, fleet.ErrUnavailable), exit.Planned && status.LastBeat.IsZero():
		patience = 750 * time.Millisecond
	case exit.Planned:
		patience = 2 * time.Second
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	err := h.Writer.ReportExit(ctx, exit)
	for tries := 1; tries < 3 && errors.Is(err, fleet.ErrUnavailable) && timing.Sleep(ctx, 100*time.Millisecond); tries++ {
		err = h.Writer.ReportExit(ctx, exit)
	}
	neverStored := errors.Is(err, fleet.ErrMisconfigured) && status.LastBeat.IsZero()
	h.Lock.Close(err == nil || neverStored)
	if neverStored && status.Err != nil {
		return ErrNeverStored
	}
	return err
}
