package demo

import (
	"context"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// chat answers a person in a turn that goes wrong and, once lubdub has aborted that, in another.
func (w *worker) chat(ctx context.Context, name string, goWrong func(context.Context, *heartbeat.Turn) error) {
	if !errors.Is(w.turns.Run(ctx, goWrong), fleet.ErrTurnAborted) {
		return
	}
	err := w.turns.Run(ctx, func(_ context.Context, turn *heartbeat.Turn) error {
		turn.Model("opus").End(heartbeat.Result{Tokens: 900})
		return nil
	})
	if err == nil {
		w.tell(remark{Text: "gives up that turn, and answers " + name + " in a new one", Answered: true})
	}
}

func callASilentModel(ctx context.Context, turn *heartbeat.Turn) error {
	turn.Model("opus")
	<-ctx.Done()
	return context.Cause(ctx)
}

func repeatATool(ctx context.Context, turn *heartbeat.Turn) error {
	for timing.Sleep(ctx, 100*time.Millisecond) {
		turn.Tool(heartbeat.Tool{Name: "bash", Input: "make test"}).End(heartbeat.Result{Output: "1 failed"})
	}
	return context.Cause(ctx)
}
