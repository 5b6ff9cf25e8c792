package heartbeat

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
)

// Progress is what a handler reports. An empty step, checkpoint or silence changes nothing.
type Progress struct {
	// Step names what the handler is doing. A task with no timeout that stays on
	// one step, with one checkpoint, is released at the policy's step_release.
	Step string
	// Checkpoint is handed to the next owner if this one fails. At most 64 KiB.
	Checkpoint string
	// Expect declares a silence from now on, such as a long model call.
	// The next new step, checkpoint or declaration ends it.
	Expect time.Duration
	// Doing is shown to people until the next report. Unlike a step, it is no advance.
	Doing string
}

// Progress shows that the work goes on, in one write.
func (c *Claim) Progress(ctx context.Context, p Progress) error {
	return c.report(ctx, agentapi.ProgressRequest{
		Step: p.Step, Checkpoint: p.Checkpoint, Expect: agentapi.SecondsOf(p.Expect), Doing: p.Doing,
	})
}

// Expect lets the work be silent for d from now, and after each later report.
// For this claim it replaces [WithExpect] and the agent's expect in the fleet file.
func (c *Claim) Expect(ctx context.Context, d time.Duration) error {
	return c.report(ctx, agentapi.ProgressRequest{Standing: agentapi.SecondsOf(d)})
}

func (c *Claim) report(ctx context.Context, request agentapi.ProgressRequest) error {
	request.Owner = c.owner()
	return c.api.Progress(ctx, c.held.Task, request)
}
