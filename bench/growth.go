package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

const few, many = 10_000, 100_000

// grown makes the row of a cost that should stay flat from few tasks to many.
func grown[T time.Duration | float64](work string, costs [2]pair[T], format func(T) string) row {
	cell := func(store int) string {
		return fmt.Sprintf("%s, %.1f×", format(costs[1][store]), float64(costs[1][store])/float64(costs[0][store]))
	}
	return row{work + ", " + count(many), cell(0), cell(1), "the same with " + count(few)}
}

// commands times a program as a whole process, which has to succeed.
func (l *lab) commands(name string, args ...string) pair[time.Duration] {
	took, _ := alternate(1, 3, inTurn(l, func(s site) side {
		return timed(func() {
			cmd := l.program(s, name, args...)
			if output, err := cmd.CombinedOutput(); err != nil {
				check(fmt.Errorf("%s: %w: %s", cmd, err, output))
			}
		})
	}))
	return took
}

func write(ctx context.Context, s site, kind driver.Kind, key string, set driver.Props) {
	change := driver.Change{Kind: kind, Key: key, Expect: driver.Either, Set: set}
	must(storeio.Backend(s.db()).Commit(ctx, driver.Commit{Changes: []driver.Change{change}}))
}

func (l *lab) foreignBacklogs(ctx context.Context) []row {
	var took [2]pair[time.Duration]
	for size, n := range []int{few, many} {
		l.onBoth(func(s site) {
			s.wipe(ctx)
			seedAgents(ctx, s, 6)
			hourAgo := time.Now().Add(-time.Hour)
			write(ctx, s, driver.Agent, agentNames(1)[0], driver.Props{driver.LastHeartbeat: hourAgo, "lubdub_up_since": hourAgo})
			write(ctx, s, driver.Task, "foreign", driver.Props{
				"id": "foreign", "status": "pending", "description": description,
				"assigned_to": "elsewhere", "created_at": hourAgo,
			})
			s.clone(ctx, "foreign", 1, n-1, "foreign-", nil)
			if report := must(failover.Check(ctx, s.db(), failover.CheckOptions{})); report.Agents[0].State != failover.Quiet {
				check(fmt.Errorf("the idle agent is %s", report.Agents[0].State))
			}
		})
		took[size] = l.commands("failover-check", "--idle-ok", "--infra-threshold", "1h")
	}
	return []row{grown("`failover-check` with an idle agent, by pending tasks of other programs", took, show)}
}

func (l *lab) histories(ctx context.Context) []row {
	var list, stats, runs [2]pair[time.Duration]
	for size, n := range []int{few, many} {
		l.onBoth(func(s site) { seedPast(ctx, s, n) })
		list[size] = l.commands("lubdub", "task", "list", "--limit", "50")
		stats[size] = l.commands("lubdub", "stats")
	}
	for size, n := range []int{few, many} {
		l.onBoth(func(s site) {
			s.wipe(ctx)
			agent := heartbeat.NewAgent(s.db(), agentNames(1)[0])
			must(agent.StartRun(ctx, "project-1", 1))
			s.clone(ctx, must(agent.CompleteRun(ctx, "project-1", fleet.Completed)).ID, 1, n/10, "run-", nil)
		})
		runs[size], _ = alternate(2, 5, inTurn(l, func(s site) side {
			agent := heartbeat.NewAgent(s.db(), agentNames(1)[0])
			return func() time.Duration {
				must(agent.StartRun(ctx, "project-1", 1))
				return timed(func() { must(agent.CompleteRun(ctx, "project-1", fleet.Completed)) })()
			}
		}))
	}
	return []row{
		grown("A list's first page, by tasks", list, show), grown("`lubdub stats`, by tasks", stats, show),
		grown("A run's completion, by tasks of which a tenth are its project's runs", runs, show),
	}
}

// idleMonitors watches the larger backlog for as long as it takes to come round to a sweep of it.
func (l *lab) idleMonitors(ctx context.Context) []row {
	var busy [2]pair[float64]
	for size, n := range []int{few, many} {
		l.onBoth(func(s site) {
			s.wipe(ctx)
			template := enqueue(ctx, s.db(), "")
			write(ctx, s, driver.Task, template, driver.Props{driver.CreatedAt: time.Now().Add(-2 * time.Minute)})
			s.clone(ctx, template, 1, n-1, template+"-", nil)
		})
		busy[size] = fromBoth(l, func(s site) float64 {
			monitor := start(l.program(s, "lubdub", "monitor"))
			defer monitor.kill()
			time.Sleep(6 * time.Second)
			return percentBusy(s, []time.Duration{12 * time.Second, 40 * time.Second}[size], monitor)
		})
	}
	return []row{grown("CPU of an idle monitor, with the server, by pending tasks", busy, percent)}
}

func (l *lab) bulk(ctx context.Context) []row {
	const tasks = 1000
	text := strings.Repeat("x", 1<<20)
	l.onBoth(func(s site) {
		id := enqueue(ctx, s.db(), "")
		check(must(heartbeat.NewAgent(s.db(), agentNames(1)[0]).Claim(ctx)).Complete(ctx, text))
		for first := 1; first < tasks; first += 50 {
			s.clone(ctx, id, first, min(first+49, tasks-1), "large-", map[string]string{driver.ClaimID: "large-"})
		}
	})
	peaks := inTurn(l, func(s site) int64 {
		monitor, get := l.serveAPI(ctx, s)
		defer monitor.kill()
		check(get("tasks?limit=1000"))
		return monitor.memory("VmHWM")
	})
	// A wipe would delete them in one transaction, which does not fit the server's heap.
	l.graph.run(ctx, "MATCH (t:Task) CALL (t) { DETACH DELETE t } IN TRANSACTIONS OF 20 ROWS", nil)
	return []row{rowOf("Listing 1,000 tasks with results of 1 MiB, peak memory", peaks, megabytes, "")}
}

// serveAPI starts a monitor, and returns once it listens.
func (l *lab) serveAPI(ctx context.Context, s site) (monitor *process, get func(route string) error) {
	address := freeAddress(ctx)
	monitor = start(l.program(s, "lubdub", "monitor", "--listen", address))
	get = func(route string) error {
		url := fmt.Sprintf("http://%s/api/v1/%s", address, route)
		reply, err := http.DefaultClient.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil)))
		if err != nil {
			return err
		}
		body := must(io.ReadAll(reply.Body))
		if reply.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", route, body)
		}
		return reply.Body.Close()
	}
	eventually(func() error { return get("policy") })
	return monitor, get
}

func eventually(try func() error) {
	err := try()
	for giveUp := time.Now().Add(time.Minute); err != nil && time.Now().Before(giveUp); err = try() {
		time.Sleep(100 * time.Millisecond)
	}
	check(err)
}
