package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// The chats that the demo can ask of a worker, each as a line on its standard input.
const (
	hungChat    = "hang"
	nudgedChat  = "heed a nudge"
	loopingChat = "loop"
	runawayChat = "run away"
)

const (
	model    = "opus" // fleetFile has its price
	callTime = 100 * time.Millisecond
)

// chat plays one turn that goes wrong, and says how it ended.
func (w *worker) chat(ctx context.Context, name string) {
	play := map[string]func(context.Context, *heartbeat.Turn) error{
		hungChat: callASilentModel, nudgedChat: heedANudge, loopingChat: ignoreNudges, runawayChat: searchForEver,
	}
	switch err := w.turns.Run(ctx, play[name]); {
	case err == nil:
		w.tell(remark{Text: "reads the nudge, edits the code, and the test passes", ChatEnded: true})
	case errors.Is(err, fleet.ErrTurnAborted):
		w.tell(remark{Text: "drops that turn, and is free for the next", ChatEnded: true})
	}
}

func callASilentModel(ctx context.Context, turn *heartbeat.Turn) error {
	turn.Model(model)
	<-ctx.Done()
	return context.Cause(ctx)
}

func heedANudge(ctx context.Context, turn *heartbeat.Turn) error {
	for timing.Sleep(ctx, callTime) {
		runTests(turn, "1 failed")
		if turn.Nudge() != "" {
			turn.Tool(heartbeat.Tool{Name: "edit", Input: "parser.py"}).End(heartbeat.Result{Output: "saved"})
			runTests(turn, "1 passed")
			return nil
		}
	}
	return context.Cause(ctx)
}

// ignoreNudges never gets the same result twice, since the test runner prints how long it took.
func ignoreNudges(ctx context.Context, turn *heartbeat.Turn) error {
	for run := 0; timing.Sleep(ctx, callTime); run++ {
		runTests(turn, fmt.Sprintf("1 failed in %.2fs", 0.31+0.01*float64(run)))
	}
	return context.Cause(ctx)
}

func runTests(turn *heartbeat.Turn, output string) {
	turn.Tool(heartbeat.Tool{Name: "pytest", Input: "tests/"}).End(heartbeat.Result{Output: output})
}

// searchForEver repeats nothing, and each page makes its next prompt longer.
func searchForEver(ctx context.Context, turn *heartbeat.Turn) error {
	for page := int64(1); timing.Sleep(ctx, callTime); page++ {
		turn.Model(model).End(heartbeat.Result{Usage: fleet.Usage{Input: 4000 * page, Output: 500}})
		search := turn.Tool(heartbeat.Tool{Name: "search", Input: fmt.Sprintf("page %d", page)})
		search.End(heartbeat.Result{Output: fmt.Sprintf("ten more results, and a link to page %d", page+1)})
	}
	return context.Cause(ctx)
}
