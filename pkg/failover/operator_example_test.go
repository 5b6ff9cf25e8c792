package failover_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/test/example"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func ExampleOperator_Apply() {
	ctx, db, done := example.Fleet()
	defer done()

	applied := example.Must(failover.NewOperator(db).Apply(ctx, []byte("agents: {editor: {standby: [writer]}, writer: {}}")))
	fmt.Println(applied.Changed, applied.Agents)
	// Output: true [editor writer]
}

func ExampleOperator_Policy() {
	ctx, db, done := example.Fleet()
	defer done()

	var file struct{ Policy map[string]any }
	example.Check(json.Unmarshal(example.Must(failover.NewOperator(db).Policy(ctx)), &file))
	fmt.Println(file.Policy["max_attempts"])
	// Output: 3
}

func ExampleOperator_SetTimeout() {
	ctx, db, done := example.Fleet()
	defer done()

	example.Check(failover.NewOperator(db).SetTimeout(ctx, "writer", 45*time.Second))
	fmt.Println(example.Must(heartbeat.NewAgent(db, "writer").StartRun(ctx, "launch", 1)).TimeoutSeconds)
	// Output: 45
}

func ExampleOperator_SetMode() {
	ctx, db, done := example.Fleet()
	defer done()

	example.Check(failover.NewOperator(db).SetMode(ctx, "writer", fleet.Draining))
	_, err := heartbeat.NewAgent(db, "writer").Claim(ctx)
	fmt.Println(err)
	// Output: nothing to claim: writer is draining
}

func ExampleOperator_EndHold() {
	ctx, db, done := example.Fleet()
	defer done()

	fmt.Println("there was a hold:", example.Must(failover.NewOperator(db).EndHold(ctx)))
	// Output: there was a hold: false
}

func ExampleOperator_Mute() {
	ctx, db, done := example.Fleet()
	defer done()

	until := example.Must(failover.NewOperator(db).Mute(ctx, "writer", 2*time.Hour))
	fmt.Println(time.Until(until).Round(time.Hour))
	// Output: 2h0m0s
}

func ExampleOperator_SwitchRole() {
	ctx, db, done := example.Fleet()
	defer done()

	role := example.Must(failover.NewOperator(db).SwitchRole(ctx, "main", "ops"))
	fmt.Println(role.Holder, role.Epoch, role.Manual)
	// Output: ops 1 true
}

func ExampleOperator_AddCooldown() {
	ctx, db, done := example.Fleet()
	defer done()

	op := failover.NewOperator(db)
	example.Must(op.AddCooldown(ctx, failover.CooldownRequest{Agent: "writer", Model: "opus", Reason: fleet.ReasonRateLimit}))
	fmt.Println(example.Must(heartbeat.NewAgent(db, "writer").PickModel(ctx, "complex")))
	// Output: sonnet
}

func ExampleOperator_Cooldowns() {
	ctx, db, done := example.Fleet()
	defer done()

	op := failover.NewOperator(db)
	example.Must(op.AddCooldown(ctx, failover.CooldownRequest{Agent: "writer", Model: "opus", Reason: fleet.ReasonRateLimit}))
	for _, cooldown := range example.Must(op.Cooldowns(ctx)) {
		fmt.Println(cooldown.Agent, cooldown.Model, cooldown.Reason)
	}
	// Output: writer opus rate_limit
}

func ExampleOperator_Preview() {
	ctx, db, done := example.Fleet()
	defer done()

	preview := example.Must(failover.NewOperator(db).Preview(ctx, []byte("agents: {main: {standby: [writer]}, ops: {}}")))
	for _, change := range preview.Changes {
		fmt.Printf("%s: from %s to %s\n", change.Key, change.From, cmp.Or(change.To, "nothing"))
	}
	// Output:
	// agents.main.standby: from ["ops"] to ["writer"]
	// agents.writer: from {} to nothing
	// agents.writer.models.complex: from ["opus","sonnet"] to nothing
	// agents.writer.timeout_seconds: from 600 to nothing
}

func ExampleOperator_Mutes() {
	ctx, db, done := example.Fleet()
	defer done()

	op := failover.NewOperator(db)
	example.Must(op.Mute(ctx, "writer", time.Hour))
	fmt.Println(example.Must(op.Mutes(ctx))[0].Subject)
	// Output: writer
}

func ExampleOperator_ClearCooldowns() {
	ctx, db, done := example.Fleet()
	defer done()

	op := failover.NewOperator(db)
	example.Must(op.AddCooldown(ctx, failover.CooldownRequest{Agent: "writer", Model: "opus", Reason: fleet.ReasonRateLimit}))
	fmt.Println(len(example.Must(op.ClearCooldowns(ctx, "writer", failover.All))))
	// Output: 1
}

func ExampleOperator_Task() {
	ctx, db, done := example.Fleet()
	defer done()

	fmt.Println(example.Must(failover.NewOperator(db).Task(ctx, "post-1")).Description)
	// Output: Draft the launch post
}

func ExampleOperator_Tasks() {
	ctx, db, done := example.Fleet()
	defer done()

	for _, task := range example.Must(failover.NewOperator(db).Tasks(ctx,
		failover.TaskFilter{Status: fleet.Pending, Limit: 100})) {
		fmt.Println(task.ID, task.AssignedTo)
	}
	// Output: post-1 writer
}

func ExampleOperator_Queues() {
	ctx, db, done := example.Fleet()
	defer done()

	fmt.Println(example.Must(failover.NewOperator(db).Queues(ctx)))
	// Output: map[writer:1]
}

func ExampleOperator_ChangeTask() {
	ctx, db, done := example.Fleet()
	defer done()

	op := failover.NewOperator(db)
	fmt.Println(example.Must(op.ChangeTask(ctx, failover.Cancel, "post-1")).Status)
	fmt.Println(example.Must(op.ChangeTask(ctx, failover.Retry, "post-1")).Status)
	// Output:
	// cancelled
	// pending
}

func ExampleOperator_ChangeTasks() {
	ctx, db, done := example.Fleet()
	defer done()

	fmt.Println(example.Must(failover.NewOperator(db).ChangeTasks(ctx, failover.Cancel,
		failover.TaskFilter{AssignedTo: "writer"})))
	// Output: [post-1]
}

func ExampleOperator_Events() {
	ctx, db, done := example.Fleet()
	defer done()

	for _, event := range example.Must(failover.NewOperator(db).Events(ctx, failover.EventFilter{Since: time.Hour})) {
		fmt.Println(event.Seq, event.Code, event.Detail)
	}
	// Output: 1 OPERATOR a fleet file with 3 agents was applied
}

func ExampleOperator_Stats() {
	ctx, db, done := example.Fleet()
	defer done()

	example.Check(example.Must(heartbeat.NewAgent(db, "writer").Claim(ctx)).Complete(ctx, "the post"))
	for _, stats := range example.Must(failover.NewOperator(db).Stats(ctx, 24*time.Hour)) {
		fmt.Println(stats.Agent, stats.Runs, stats.Failures)
	}
	// Output: writer 1 0
}

func ExampleOperator_Runs() {
	ctx, db, done := example.Fleet()
	defer done()

	example.Must(heartbeat.NewAgent(db, "writer").StartRun(ctx, "launch", 1))
	for _, run := range example.Must(failover.NewOperator(db).Runs(ctx, "launch")) {
		fmt.Println(run.Agent, run.Loop, run.Status)
	}
	// Output: writer 1 in_progress
}

func ExampleOperator_FrozenRuns() {
	ctx, db, done := example.Fleet()
	defer done()

	op := failover.NewOperator(db)
	example.Check(op.SetTimeout(ctx, "writer", time.Millisecond))
	example.Must(heartbeat.NewAgent(db, "writer").StartRun(ctx, "launch", 1))
	time.Sleep(2 * time.Millisecond) // it overruns
	fmt.Println(example.Must(op.FrozenRuns(ctx, "launch"))[0].Agent)
	// Output: writer
}

func ExampleOperator_ResetRuns() {
	ctx, db, done := example.Fleet()
	defer done()

	op := failover.NewOperator(db)
	example.Check(op.SetTimeout(ctx, "writer", time.Millisecond))
	example.Must(heartbeat.NewAgent(db, "writer").StartRun(ctx, "launch", 1))
	time.Sleep(2 * time.Millisecond) // it overruns
	fmt.Println(example.Must(op.ResetRuns(ctx, "launch"))[0].Status)
	// Output: reset_after_timeout
}
