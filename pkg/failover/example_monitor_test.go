package failover_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store/sqlitestore"
)

// fleetWithMainCrashed returns a throwaway fleet in which main has crashed and ops is well.
func fleetWithMainCrashed(ctx context.Context) (db *fleet.DB, cleanUp func()) {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "lubdub-example")
	must(err)
	db, err = sqlitestore.Open(filepath.Join(dir, "fleet.db"))
	must(err)
	for _, agent := range []string{"main", "ops"} {
		writer, err := heartbeat.NewWriter(db, []string{agent})
		must(err)
		must(writer.Beat(ctx))
		if agent == "main" {
			must(writer.ReportExit(ctx, heartbeat.Exit{Detail: "exited with status 1"}))
		}
	}
	return db, func() {
		must(db.Close())
		must(os.RemoveAll(dir))
	}
}

func ExampleEvaluate() {
	now := time.Now()
	verdict := failover.Evaluate(failover.Signals{
		InfraHeartbeat:      now.Add(-12 * time.Second),
		FunctionalHeartbeat: now.Add(-131 * time.Second),
		HeldTasks:           1,
	}, now)
	fmt.Printf("%s: %s\n", verdict.State, verdict.Reason)
	// Output: stuck: holds 1 task; no activity for 2m11s (limit 1m30s)
}

func ExampleCheck() {
	ctx := context.Background()
	db, cleanUp := fleetWithMainCrashed(ctx)
	defer cleanUp()

	report, err := failover.Check(ctx, db, failover.CheckOptions{})
	if err != nil {
		fmt.Println("cannot tell:", err)
		return
	}
	fmt.Println(report.Status)
	for _, agent := range report.Agents {
		fmt.Println(agent.Name, agent.State)
	}
	// Output:
	// critical
	// main dead
	// ops healthy
}

func ExampleMonitor_Pass() {
	ctx := context.Background()
	db, cleanUp := fleetWithMainCrashed(ctx)
	defer cleanUp()

	monitor, err := failover.NewMonitor(db, failover.MonitorOptions{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		fmt.Println(err)
		return
	}
	report, err := monitor.Pass(ctx)
	if err != nil {
		fmt.Println(err)
	}
	for _, event := range report.Events {
		fmt.Println(event.Code, event.Subject, event.Change)
	}
	// Output:
	// AGENT_DEAD main opened
	// FAILOVER main opened
}

func ExampleMonitor_Run() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	db, cleanUp := fleetWithMainCrashed(ctx)
	defer cleanUp()

	monitor, err := failover.NewMonitor(db, failover.MonitorOptions{
		Logger: slog.New(slog.DiscardHandler),
		AfterPass: func(report failover.PassReport, _ error) {
			for _, event := range report.Events {
				if event.Code == fleet.CodeFailover {
					fmt.Println("the role of", event.Subject, "has moved")
					stop() // a service would run on until its signal
				}
			}
		},
	})
	if err == nil {
		err = monitor.Run(ctx)
	}
	fmt.Println(err)
	// Output:
	// the role of main has moved
	// <nil>
}
