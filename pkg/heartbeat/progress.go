package heartbeat

import (
	"cmp"
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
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
	return c.report(ctx, records.Report{Step: p.Step, Checkpoint: p.Checkpoint, Expect: p.Expect, Doing: p.Doing})
}

// Expect lets the work be silent for d from now, and after each later report.
// For this claim it replaces [WithExpect] and the agent's expect in the fleet file.
func (c *Claim) Expect(ctx context.Context, d time.Duration) error {
	return c.report(ctx, records.Report{Standing: d})
}

func (c *Claim) report(ctx context.Context, r records.Report) error {
	err := cmp.Or(
		limits.Text("step", r.Step, limits.MaxStep), limits.Text("text of Doing", r.Doing, limits.MaxStep),
		limits.Checkpoint(r.Checkpoint), checkExpect(r.Expect), checkExpect(r.Standing))
	if err != nil {
		return err
	}
	return c.asOwner(ctx, func() bool { return false }, func() error {
		return c.store.Progress(ctx, &c.record, r)
	})
}
