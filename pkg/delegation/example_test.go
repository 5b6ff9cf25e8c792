package delegation_test

import (
	"fmt"

	"github.com/lubdub-go/lubdub/internal/test/example"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func ExampleEnqueue() {
	ctx, db, done := example.Fleet()
	defer done()

	request := delegation.Request{ID: "invoice-17", Description: "Send invoice 17", Priority: fleet.PriorityHigh}
	fmt.Println(example.Must(delegation.Enqueue(ctx, db, request)).Created)
	fmt.Println(example.Must(delegation.Enqueue(ctx, db, request)).Created)
	// Output:
	// true
	// false
}

func ExampleRoute() {
	ctx, db, done := example.Fleet()
	defer done()

	decision := example.Must(delegation.Route(ctx, db, delegation.Request{Description: "Rewrite the blog"}))
	fmt.Printf("%s, because %s\n", decision.Agent, decision.Reason)
	// Output: writer, because its keywords match: rewrite, blog
}

func ExampleDelegate() {
	ctx, db, done := example.Fleet()
	defer done()

	example.Check(example.Must(heartbeat.NewWriter(db, []string{"main", "ops"})).Beat(ctx))
	example.Check(failover.NewOperator(db).SetMode(ctx, "main", fleet.Paused))

	decision := example.Must(delegation.Delegate(ctx, db, delegation.Request{Description: "Plan the week"}))
	fmt.Println(decision.Task.AssignedTo, decision.Skipped[0].Reason)
	// Output: ops main is paused
}

func ExampleWait() {
	ctx, db, done := example.Fleet()
	defer done()

	agent := heartbeat.NewAgent(db, "writer")
	claim := example.Must(agent.Claim(ctx))
	example.Check(claim.Complete(ctx, "the post"))

	fmt.Println(example.Must(delegation.Wait(ctx, db, "post-1")).Results)
	// Output: the post
}
