package heartbeat_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/test/example"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func ExampleAgent_Work() {
	ctx, db, done := example.Fleet()
	defer done()

	agent := heartbeat.NewAgent(db, "writer")
	ctx, stop := context.WithCancel(ctx) // in a program, signal.NotifyContext
	defer stop()
	example.Check(agent.Work(ctx, func(_ context.Context, c *heartbeat.Claim) (string, error) {
		defer stop() // one task is enough here
		return "Done: " + c.Description, nil
	}, heartbeat.WithConcurrency(4)))
	fmt.Println(example.Must(delegation.Wait(context.Background(), db, "post-1")).Results)
	// Output: Done: Draft the launch post
}

func ExampleAgent_Claim() {
	ctx, db, done := example.Fleet()
	defer done()

	agent := heartbeat.NewAgent(db, "writer")
	claim := example.Must(agent.Claim(ctx))
	fmt.Println(claim.ID, claim.Description)
	_, err := agent.Claim(ctx)
	fmt.Println(errors.Is(err, fleet.ErrNoTask))
	// Output:
	// post-1 Draft the launch post
	// true
}

func ExampleAgent_Beat() {
	ctx, db, done := example.Fleet()
	defer done()

	example.Check(heartbeat.NewAgent(db, "main").Beat(ctx)) // after answering a message, say
	report := example.Must(failover.Check(ctx, db,
		failover.CheckOptions{Agents: []string{"main"}, Tier: failover.FunctionalTier}))
	fmt.Println(report.Agents[0].State)
	// Output: healthy
}

func ExampleAgent_PickModel() {
	ctx, db, done := example.Fleet()
	defer done()

	fmt.Println(example.Must(heartbeat.NewAgent(db, "writer").PickModel(ctx, "complex")))
	// Output: opus
}

func ExampleAgent_Inbox() {
	ctx, db, done := example.Fleet()
	defer done()

	example.Must(failover.NewOperator(db).SwitchRole(ctx, "main", "ops"))
	for _, notice := range example.Must(heartbeat.NewAgent(db, "ops").Inbox(ctx)) {
		fmt.Println(notice.Summary)
	}
	// Output: ops now serves the role of main: an operator switched it
}

func ExampleAgent_MarkRead() {
	ctx, db, done := example.Fleet()
	defer done()

	example.Must(failover.NewOperator(db).SwitchRole(ctx, "main", "ops"))
	agent := heartbeat.NewAgent(db, "ops")
	example.Check(agent.MarkRead(ctx, example.Must(agent.Inbox(ctx))[0].ID))
	fmt.Println(len(example.Must(agent.Inbox(ctx))))
	// Output: 0
}

func ExampleAgent_HoldsRole() {
	ctx, db, done := example.Fleet()
	defer done()

	example.Must(failover.NewOperator(db).SwitchRole(ctx, "main", "ops"))
	role, holds, err := heartbeat.NewAgent(db, "ops").HoldsRole(ctx, "main")
	fmt.Println(holds, role.Epoch, err)
	// Output: true 1 <nil>
}

func ExampleAgent_RoleContext() {
	ctx, db, done := example.Fleet()
	defer done()

	serving, cancel, err := heartbeat.NewAgent(db, "main").RoleContext(ctx, "main")
	example.Check(err)
	defer cancel()
	example.Must(failover.NewOperator(db).SwitchRole(ctx, "main", "ops"))
	<-serving.Done()
	fmt.Println(context.Cause(serving))
	// Output: ops holds the role of main, in epoch 1
}

func ExampleAgent_StartRun() {
	ctx, db, done := example.Fleet()
	defer done()

	run := example.Must(heartbeat.NewAgent(db, "writer").StartRun(ctx, "launch", 1))
	fmt.Println(run.Status, run.TimeoutSeconds)
	// Output: in_progress 600
}

func ExampleAgent_CompleteRun() {
	ctx, db, done := example.Fleet()
	defer done()

	agent := heartbeat.NewAgent(db, "writer")
	example.Must(agent.StartRun(ctx, "launch", 3))
	run := example.Must(agent.CompleteRun(ctx, "launch", fleet.Completed))
	fmt.Println(run.Loop, run.Status)
	// Output: 3 completed
}

func ExampleWithRunID() {
	ctx, db, done := example.Fleet()
	defer done()

	agent := heartbeat.NewAgent(db, "writer")
	for _, id := range []string{"blog", "notes"} {
		example.Must(agent.StartRun(ctx, "launch", 1, heartbeat.WithRunID(id)))
	}
	run := example.Must(agent.CompleteRun(ctx, "launch", fleet.Failed, heartbeat.WithRunID("blog")))
	fmt.Println(run.ID, run.Status)
	// Output: blog failed
}

func ExampleAgent_Run() {
	ctx, db, done := example.Fleet()
	defer done()

	err := heartbeat.NewAgent(db, "writer").Run(ctx, "launch", 1, func(ctx context.Context) error {
		deadline, _ := ctx.Deadline()
		fmt.Println(time.Until(deadline).Round(time.Minute))
		return nil
	})
	fmt.Println(err)
	// Output:
	// 10m0s
	// <nil>
}

func ExampleClaim_Progress() {
	ctx, db, done := example.Fleet()
	defer done()

	agent := heartbeat.NewAgent(db, "writer")
	claim := example.Must(agent.Claim(ctx))
	example.Check(claim.Progress(ctx, heartbeat.Progress{Step: "outline", Checkpoint: "3 sections", Expect: 5 * time.Minute}))
	example.Check(claim.Release(ctx))
	fmt.Println(example.Must(agent.Claim(ctx)).Checkpoint) // whoever takes it next
	// Output: 3 sections
}

func ExampleClaim_Complete() {
	ctx, db, done := example.Fleet()
	defer done()

	agent := heartbeat.NewAgent(db, "writer")
	claim := example.Must(agent.Claim(ctx))
	fmt.Println(claim.Complete(ctx, "the post"))
	fmt.Println(claim.Complete(ctx, "the post")) // safe to repeat
	// Output:
	// <nil>
	// <nil>
}

func ExampleClaim_Fail() {
	ctx, db, done := example.Fleet()
	defer done()

	agent := heartbeat.NewAgent(db, "writer")
	claim := example.Must(agent.Claim(ctx))
	example.Check(claim.Fail(ctx, errors.New("the printer is on fire")))
	task := example.Must(failover.NewOperator(db).Task(ctx, claim.ID))
	fmt.Println(task.Status, task.Attempts, task.ErrorMessage)
	// Output: pending 1 the printer is on fire
}

func ExampleClaim_Release() {
	ctx, db, done := example.Fleet()
	defer done()

	agent := heartbeat.NewAgent(db, "writer")
	claim := example.Must(agent.Claim(ctx))
	example.Check(claim.Release(ctx))
	fmt.Println(errors.Is(claim.Complete(ctx, "too late"), fleet.ErrClaimLost))
	// Output: true
}

func ExampleResume() {
	ctx, db, done := example.Fleet()
	defer done()

	agent := heartbeat.NewAgent(db, "writer")
	claim := example.Must(agent.Claim(ctx))

	// In another process, which was given the id and the token:
	resumed := example.Must(heartbeat.Resume(ctx, db, claim.ID, claim.Token))
	fmt.Println(resumed.Complete(ctx, "the post"))
	// Output: <nil>
}

func ExampleFailure() {
	ctx, db, done := example.Fleet()
	defer done()

	agent := heartbeat.NewAgent(db, "writer", heartbeat.WithTier("complex"))
	first := example.Must(agent.Claim(ctx))
	example.Check(first.Fail(ctx, &heartbeat.Failure{Reason: fleet.ReasonRateLimit, RetryAfter: time.Hour}))
	second := example.Must(agent.Claim(ctx))
	fmt.Println(first.Model, second.Model, second.Attempts)
	// Output: opus sonnet 0
}

func ExamplePermanent() {
	ctx, db, done := example.Fleet()
	defer done()

	agent := heartbeat.NewAgent(db, "writer")
	claim := example.Must(agent.Claim(ctx))
	example.Check(claim.Fail(ctx, heartbeat.Permanent(errors.New("no such product"))))
	fmt.Println(example.Must(failover.NewOperator(db).Task(ctx, claim.ID)).Status)
	// Output: failed
}
