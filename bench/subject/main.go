// Command subject does what the benchmark measures of the library. It is built twice, on this
// tree and on the release that it is compared with, so it uses only what both have.
//
// With an agent's name it is a worker, which prints its pid and then a line for each task that it starts.
// A second argument makes it poll without a pause, to warm a server up.
// Otherwise it reads orders, each a word and a number, and prints how many nanoseconds each took.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/lubdub-go/lubdub/bench/subject/load"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store"
)

func main() {
	ctx := context.Background()
	db := load.Must(store.FromEnv(ctx))
	if len(os.Args) > 1 {
		fmt.Println(os.Getpid())
		var options []heartbeat.WorkOption
		if len(os.Args) > 2 {
			options = append(options, heartbeat.WithPollInterval(time.Microsecond))
		}
		load.Check(heartbeat.NewAgent(db, os.Args[1]).Work(ctx, handle, options...))
		return
	}
	s := subject{db: db, agent: heartbeat.NewAgent(db, load.AgentNames(1)[0])}
	for {
		var order string
		var n int
		if _, err := fmt.Scanln(&order, &n); err != nil {
			return
		}
		fmt.Println(s.obey(ctx, order, n).Nanoseconds())
	}
}

func handle(ctx context.Context, claim *heartbeat.Claim) (string, error) {
	fmt.Println("handling")
	if claim.Description != load.Quick {
		<-ctx.Done()
	}
	return "", ctx.Err()
}

type subject struct {
	db      *fleet.DB
	agent   *heartbeat.Agent
	writer  *heartbeat.Writer
	monitor *failover.Monitor
	claim   *heartbeat.Claim
}

func (s *subject) obey(ctx context.Context, order string, n int) time.Duration {
	var work func()
	switch order {
	case "drain": // with n workers
		return load.Drain(n, 1500*time.Millisecond, load.Lubdub(ctx, s.db))
	case "beat": // for n agents
		if s.writer == nil {
			s.writer = load.Must(heartbeat.NewWriter(s.db, load.AgentNames(n)))
		}
		work = func() { load.Check(s.writer.Beat(ctx)) }
	case "pass":
		if s.monitor == nil {
			s.monitor = load.Must(failover.NewMonitor(s.db, failover.MonitorOptions{}))
		}
		runtime.GC()
		work = func() {
			if report := load.Must(s.monitor.Pass(ctx)); len(report.Events) > 0 {
				panic("the seeded fleet is not healthy: " + report.Events[0].Detail)
			}
		}
	case "complete": // a run in project-n
		project := fmt.Sprint("project-", n)
		load.Must(s.agent.StartRun(ctx, project, 1))
		work = func() { load.Must(s.agent.CompleteRun(ctx, project, fleet.Completed)) }
	case "progress":
		if s.claim == nil {
			s.claim = load.Must(s.agent.Claim(ctx))
		}
		work = func() { load.Check(s.claim.Progress(ctx, heartbeat.Progress{Step: time.Now().String()})) }
	}
	start := time.Now()
	work()
	return time.Since(start)
}
