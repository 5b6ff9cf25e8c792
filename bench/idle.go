package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/pkg/delegation"
)

// crew is some workers, each a process with a writer of its own.
type crew struct {
	processes []*process
	started   chan struct{} // a handler
}

func (l *lab) hire(ctx context.Context, s site, workers int) crew {
	s.wipe(ctx)
	seedAgents(ctx, s, workers)
	c := crew{started: make(chan struct{}, 100)}
	for _, name := range agentNames(workers) {
		p := start(l.program(s, "worker", name))
		p.line()
		c.processes = append(c.processes, p)
		go p.forward(c.started)
		time.Sleep(40 * time.Millisecond) // a crowd that starts at once has a row of its own
	}
	return c
}

func (c crew) dismiss() {
	for _, p := range c.processes {
		p.kill()
	}
}

// timeStart pauses, and returns the time from adding a task to the start of its handler.
func (c crew) timeStart(ctx context.Context, s site, to string, apart time.Duration) time.Duration {
	time.Sleep(apart/2 + rand.N(apart))
	return timed(func() {
		must(delegation.Enqueue(ctx, s.db(), delegation.Request{Description: quick, To: to}))
		awaitOne(c.started)
	})()
}

func (c crew) timeStarts(ctx context.Context, s site, to string, trials int, apart time.Duration) time.Duration {
	return interleave(2, trials, func() time.Duration { return c.timeStart(ctx, s, to, apart) })[0]
}

// percentBusy returns the share of a core that some processes take over a time, with the site's server.
func percentBusy(s site, period time.Duration, processes ...*process) float64 {
	cpu := func() (total time.Duration) {
		for _, p := range processes {
			total += p.cpu()
		}
		return total + s.serverCPU()
	}
	before, start := cpu(), time.Now()
	time.Sleep(period)
	return 100 * ratio(cpu()-before, time.Since(start))
}

func (*file) serverCPU() time.Duration { return 0 }

// serverCPU leaves out Java's compiler, which has little to do after some minutes of any load.
func (*graph) serverCPU() time.Duration {
	pid := strings.TrimSpace(string(must(os.ReadFile(filepath.Join(os.Getenv("LUBDUB_TEST_NEO4J_HOME"), "pid")))))
	_, total := parseStat(must(os.ReadFile("/proc/" + pid + "/stat"))) // with the threads that have ended
	for _, path := range must(filepath.Glob("/proc/" + pid + "/task/*/stat")) {
		stat, err := os.ReadFile(path)
		if err != nil {
			continue // it has just ended
		}
		if name, cpu := parseStat(stat); strings.Contains(name, "CompilerThre") {
			total -= cpu
		}
	}
	return total
}

func parseStat(stat []byte) (name string, cpu time.Duration) {
	const tick = 10 * time.Millisecond
	name, rest, _ := strings.Cut(string(stat), ") ")
	fields := strings.Fields(rest)
	return name, tick * time.Duration(must(strconv.Atoi(fields[11]))+must(strconv.Atoi(fields[12])))
}

func percent(share float64) string { return fmt.Sprintf("%.2f%%", share) }

// warmIdle has the server compile what workers ask of it, as one that has run for an hour has.
func (l *lab) warmIdle(ctx context.Context) {
	l.graph.wipe(ctx)
	seedAgents(ctx, l.graph, 1)
	defer start(l.program(l.graph, "worker", agentNames(1)[0], "eager")).kill()
	for began := time.Now(); time.Since(began) < 20*time.Second; time.Sleep(50 * time.Millisecond) {
		must(delegation.Enqueue(ctx, l.graph.db(), delegation.Request{Description: quick}))
	}
}

// Tasks that come this often keep a worker eager.
const runOfTasks = 400 * time.Millisecond

func startRow(label string, took pair[time.Duration]) row {
	return rowOf("Adding a task to its start, six idle workers, "+label, took, show, "")
}

func (l *lab) starts(ctx context.Context) (rows []row) {
	l.warmIdle(ctx)
	for _, queue := range []struct{ to, label string }{{"", "in the pool"}, {agentNames(1)[0], "for one of them"}} {
		rows = append(rows, startRow(queue.label, inTurn(l, func(s site) time.Duration {
			c := l.hire(ctx, s, 6)
			defer c.dismiss()
			return c.timeStarts(ctx, s, queue.to, 21, runOfTasks)
		})))
	}
	return rows
}

// firstStarts gives each worker one task only, so that none is eager.
func (l *lab) firstStarts(ctx context.Context) []row {
	l.warmIdle(ctx)
	return []row{startRow("for one that has had none", inTurn(l, func(s site) time.Duration {
		var took []time.Duration
		for range 5 {
			c := l.hire(ctx, s, 6)
			time.Sleep(2 * time.Second) // they count each other
			for _, name := range agentNames(6) {
				took = append(took, c.timeStart(ctx, s, name, runOfTasks))
			}
			c.dismiss()
		}
		return median(took)
	}))}
}

const beatInterval = 30 * time.Second

func (l *lab) idlers(ctx context.Context) []row {
	l.warmIdle(ctx)
	watch := func(s site) float64 {
		c := l.hire(ctx, s, 6)
		defer c.dismiss()
		time.Sleep(3 * time.Second)
		return percentBusy(s, beatInterval, c.processes...)
	}
	watch(l.graph) // or the first side would pay for what the server is still compiling
	return []row{rowOf("CPU of six idle workers, with the server", fromBoth(l, watch), percent, "")}
}
