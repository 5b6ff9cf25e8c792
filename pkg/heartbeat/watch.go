package heartbeat

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// watchClaims ends the context of each handler whose claim is gone. It only
// reads: that a process can run a timer says nothing about its work.
func (w *worker) watchClaims(ctx context.Context) {
	limit := cmp.Or(w.outageLimit, human.MaxDuration)
	every := max(min(w.poll, timing.Interval, limit/4), time.Millisecond)
	for doubt := time.Now().Add(limit); timing.Sleep(ctx, random.Around(every)); {
		w.heldMu.Lock()
		held := maps.Clone(w.held)
		w.heldMu.Unlock()
		if len(held) == 0 {
			select {
			case <-w.holding:
			case <-ctx.Done():
			}
			doubt = time.Now().Add(limit)
			continue
		}
		bounded, cancel := context.WithDeadline(ctx, doubt)
		err := w.checkClaims(bounded, held)
		cancel()
		if err != nil && time.Now().Before(doubt) {
			continue
		}
		if doubt = time.Now().Add(limit); err != nil {
			for _, stop := range held {
				stop(errs.New(fleet.ErrUnavailable, "cannot confirm the claim: %w", err))
			}
		}
	}
}

func (w *worker) checkClaims(ctx context.Context, held map[*Claim]context.CancelCauseFunc) error {
	var ids []string
	for c := range held {
		ids = append(ids, c.id)
	}
	var tasks []records.Task
	if _, err := w.store.Read(ctx, records.Some(&tasks, driver.Select{Keys: ids, Omit: records.BulkyProps()})); err != nil {
		return err
	}
	byID := make(map[string]*records.Task, len(tasks))
	for i := range tasks {
		byID[tasks[i].ID] = &tasks[i]
	}
	for c, cancel := range held {
		task := c.own(byID[c.id])
		if !task.HeldWith(c.token) && !c.ending.Load() {
			cancel(task.LostWith(c.token))
		}
	}
	return nil
}
