package failover_test

import (
	"fmt"

	"github.com/lubdub-go/lubdub/internal/test/example"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

func ExampleOperator_AbortTurn() {
	ctx, db, done := example.Fleet()
	defer done()

	// The ids are in each agent's Turns, in the report of Check.
	fmt.Println(failover.NewOperator(db).AbortTurn(ctx, "writer", "4f2a9c"))
	// Output: writer has no open turn "4f2a9c"
}
