package failover_test

import (
	"fmt"

	"github.com/lubdub-go/lubdub/internal/test/example"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func ExampleOperator_If() {
	ctx, db, done := example.Fleet()
	defer done()
	operator := failover.NewOperator(db)

	// One person retires the agent while another decides to pause it.
	fmt.Println(operator.SetMode(ctx, "writer", fleet.Retired))
	fmt.Println(operator.If(failover.Expected{Mode: fleet.Active}).SetMode(ctx, "writer", fleet.Paused))
	// Output:
	// <nil>
	// writer has changed: it is now retired, not active
}

func ExampleOperator_ResetRun() {
	ctx, db, done := example.Fleet()
	defer done()

	run, err := heartbeat.NewAgent(db, "writer").StartRun(ctx, "reports", 1, heartbeat.WithRunID("nightly-7"))
	fmt.Println(run.Status, err)
	_, err = failover.NewOperator(db).ResetRun(ctx, run.ID)
	fmt.Println(err)
	// Output:
	// in_progress <nil>
	// cannot reset run nightly-7: it is in_progress, and not past its timeout
}
