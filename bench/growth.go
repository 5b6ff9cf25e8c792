package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

const few, many = 10_000, 100_000

// grown makes the row of a cost that should stay flat from few tasks to many.
func grown[T time.Duration | float64](work string, costs [2]builds[T], format func(T) string) row {
	var cells builds[string]
	var growth builds[float64]
	for i := range cells {
		growth[i] = float64(costs[1][i]) / float64(costs[0][i])
		cells[i] = fmt.Sprintf("%s, %.1f×", format(costs[1][i]), growth[i])
	}
	return beside(work+", "+count(many), cells, "at most 2× of "+count(few)+"'s", verdict(max(growth[0], growth[1]) <= 2, ""))
}

// commands times a program as a whole process, which has to exit with a status. The release may give up
// instead, as it does on a read that takes over 10 s. Its figure is then the time until it did.
func (l *lab) commands(rounds, status int, name string, args ...string) builds[time.Duration] {
	took, _ := alternate(1, rounds, inTurn(l, func(s site) side {
		return timed(func() {
			cmd := l.program(s, name, args...)
			output, err := cmd.CombinedOutput()
			if _, old := s.(released); cmd.ProcessState == nil || !old && cmd.ProcessState.ExitCode() != status {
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
	var took [2]builds[time.Duration]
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
		took[size] = l.commands(3, 0, "failover-check", "--idle-ok", "--infra-threshold", "1h")
	}
	return []row{grown("`failover-check` with an idle agent, by pending tasks of other programs", took, show)}
}

func (l *lab) histories(ctx context.Context) []row {
	var list, stats, runs [2]builds[time.Duration]
	for size, n := range []int{few, many} {
		l.onBoth(func(s site) {
			seedPast(ctx, s, n)
			must(failover.NewOperator(s.db()).Stats(ctx, 24*time.Hour)) // for the tallies, which a monitor would have kept
		})
		list[size] = l.commands(3, 0, "lubdub", "task", "list", "--limit", "50")
		stats[size] = l.commands(3, 0, "lubdub", "stats")
	}
	for size, n := range []int{few, many} {
		l.onBoth(func(s site) {
			s.wipe(ctx)
			agent := heartbeat.NewAgent(s.db(), agentNames(1)[0])
			must(agent.StartRun(ctx, "project-1", 1))
			s.clone(ctx, must(agent.CompleteRun(ctx, "project-1", fleet.Completed)).ID, 1, n/10, "run-", nil)
		})
		sides, stop := l.subjects("complete", 1)
		runs[size], _ = alternate(2, 5, sides)
		stop()
	}
	return []row{
		grown("A list's first page, by tasks", list, show), grown("`lubdub stats`, by tasks", stats, show),
		grown("A run's completion, by tasks of which a tenth are its project's runs", runs, show),
	}
}

// idleMonitors watches the larger backlog for as long as it takes to come round to a sweep of it.
func (l *lab) idleMonitors(ctx context.Context) []row {
	var busy [2]builds[float64]
	for size, n := range []int{few, many} {
		l.onBoth(func(s site) {
			s.wipe(ctx)
			template := enqueue(ctx, s.db(), "")
			write(ctx, s, driver.Task, template, driver.Props{driver.CreatedAt: time.Now().Add(-2 * time.Minute)})
			s.clone(ctx, template, 1, n-1, template+"-", nil)
		})
		for build, as := range []func(site) site{func(s site) site { return s }, func(s site) site { return released{s} }} {
			period := 12 * time.Second
			if n == many && build == 0 {
				period = 40 * time.Second
			}
			copy(busy[size][2*build:], fromBoth(l, func(s site) float64 {
				monitor := start(l.program(as(s), "lubdub", "monitor"))
				defer monitor.kill()
				time.Sleep(6 * time.Second)
				return percentBusy(s, period, monitor)
			}))
		}
	}
	return []row{grown("CPU of an idle monitor, with the server, by pending tasks", busy, percent)}
}

func (l *lab) bulk(ctx context.Context) []row {
	const tasks, most = 1000, 80e6
	text := strings.Repeat("x", 1<<20)
	l.onBoth(func(s site) {
		for range 2 {
			id := must(delegation.Enqueue(ctx, s.db(), delegation.Request{Description: description})).Task.ID
			write(ctx, s, driver.Task, id, driver.Props{"checkpoint": text})
		}
	})
	sides, stop := l.subjects("progress", 1)
	progress, _ := alternate(2, 11, sides)
	stop()

	l.onBoth(func(s site) {
		s.wipe(ctx)
		id := enqueue(ctx, s.db(), "")
		check(must(heartbeat.NewAgent(s.db(), agentNames(1)[0]).Claim(ctx)).Complete(ctx, text))
		for first := 1; first < tasks; first += 50 {
			s.clone(ctx, id, first, min(first+49, tasks-1), "large-", map[string]string{driver.ClaimID: "large-"})
		}
	})
	peaks := inTurn(l, func(s site) int64 {
		monitor, get := l.serveAPI(ctx, s)
		defer monitor.kill()
		if get("tasks?limit=1000") != nil {
			return 0
		}
		return monitor.memory("VmHWM")
	})
	// A wipe would delete them in one transaction, which does not fit the server's heap.
	l.graph.run(ctx, "MATCH (t:Task) CALL (t) { DETACH DELETE t } IN TRANSACTIONS OF 20 ROWS", nil)
	cells := each(peaks, func(peak int64) string {
		if peak == 0 {
			return "fails"
		}
		return megabytes(peak)
	})
	return []row{
		beside("Listing 1,000 tasks with results of 1 MiB, peak memory", cells, "under 80 MB",
			verdict(min(peaks[0], peaks[1]) > 0 && max(peaks[0], peaks[1]) < most, "")),
		beside("Progress on a task with a checkpoint of 1 MiB", each(progress, show), "", ""),
	}
}

// serveAPI starts a monitor, and returns once it listens.
func (l *lab) serveAPI(ctx context.Context, s site) (monitor *process, get func(route string) error) {
	free := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	check(free.Close())
	monitor = start(l.program(s, "lubdub", "monitor", "--listen", free.Addr().String()))
	get = func(route string) error {
		url := fmt.Sprintf("http://%s/api/v1/%s", free.Addr(), route)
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
