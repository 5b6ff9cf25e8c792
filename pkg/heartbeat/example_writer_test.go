package heartbeat_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/lubdub-go/lubdub/internal/test/example"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func ExampleWriter_Beat() {
	ctx, db, done := example.Fleet()
	defer done()

	writer := example.Must(heartbeat.NewWriter(db, []string{"main", "writer"}))
	example.Check(writer.Beat(ctx))
	for _, agent := range example.Must(failover.Check(ctx, db, failover.CheckOptions{Tier: failover.InfraTier})).Agents {
		fmt.Println(agent.Name, agent.State)
	}
	// Output:
	// main healthy
	// ops unknown
	// writer healthy
}

func ExampleWriter_Run() {
	ctx, db, done := example.Fleet()
	defer done()

	writer := example.Must(heartbeat.NewWriter(db, []string{"main", "writer"}))
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- writer.Run(running) }()

	for writer.Status().LastBeat.IsZero() { // in a program, do the real work here
		time.Sleep(10 * time.Millisecond)
	}
	stop()
	fmt.Println(<-stopped)
	// Output: <nil>
}

func ExampleWriter_ReportExit() {
	ctx, db, done := example.Fleet()
	defer done()

	writer := example.Must(heartbeat.NewWriter(db, []string{"main", "writer"}))
	example.Check(writer.Beat(ctx))
	claim := example.Must(heartbeat.NewAgent(db, "writer", heartbeat.WithInstance(writer.Instance())).Claim(ctx))

	example.Check(writer.ReportExit(ctx, heartbeat.Exit{Detail: "was killed by SIGKILL"}))
	task := example.Must(failover.NewOperator(db).Task(ctx, claim.ID))
	fmt.Println(task.Status, task.Attempts)
	// Output: pending 1
}

func ExampleHTTPProbe() {
	ctx, db, done := example.Fleet()
	defer done()

	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	probe := heartbeat.HTTPProbe(server.URL+"/healthz", "ok")
	writer := example.Must(heartbeat.NewWriter(db, []string{"main"}, heartbeat.WithProbe(probe)))
	fmt.Println(writer.Beat(ctx))
	// Output: the probe failed: the reply has status 404
}

func ExampleTCPProbe() {
	ctx, db, done := example.Fleet()
	defer done()

	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	probe := heartbeat.TCPProbe(server.Listener.Addr().String())
	writer := example.Must(heartbeat.NewWriter(db, []string{"main"}, heartbeat.WithProbe(probe)))
	fmt.Println(writer.Beat(ctx))
	// Output: <nil>
}
