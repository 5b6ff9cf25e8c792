package heartbeat_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/test/example"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func ExampleAgent_OpenTurns() {
	ctx, db, done := example.Fleet()
	defer done()

	turns := example.Must(heartbeat.NewAgent(db, "writer").OpenTurns(ctx))
	defer turns.Close()

	err := turns.Run(ctx, func(ctx context.Context, turn *heartbeat.Turn) error {
		thinking := turn.Model("opus")
		turn.Output() // for each piece of a stream
		thinking.End(heartbeat.Result{Tokens: 1200})

		approved := turn.Wait("approval")
		approved()

		search := turn.Tool(heartbeat.Tool{Name: "search", Input: "launch dates"})
		search.End(heartbeat.Result{Output: "March"})
		return nil
	})
	fmt.Println(err)
	// Output: <nil>
}

func ExampleTurns_Run() {
	ctx, db, done := example.Fleet()
	defer done()

	turns := example.Must(heartbeat.NewAgent(db, "writer").OpenTurns(ctx))
	defer turns.Close()

	err := turns.Run(ctx, func(ctx context.Context, turn *heartbeat.Turn) error {
		go func() { // an operator, once the turn shows in the report
			for failover.NewOperator(db).AbortTurn(ctx, "writer", turn.ID()) != nil {
				time.Sleep(100 * time.Millisecond)
			}
		}()
		<-ctx.Done() // a call that never returns by itself
		return context.Cause(ctx)
	})
	fmt.Println(errors.Is(err, fleet.ErrTurnAborted), err)
	// Output: true turn aborted: an operator asked for it
}
