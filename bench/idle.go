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

	"github.com/lubdub-go/lubdub/bench/subject/load"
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
		p := start(l.program(s, "subject", name))
		p.line()
		c.processes = append(c.processes, p)
		go p.forward(c.started)
	}
	return c
}

func (c crew) dismiss() {
	for _, p := range c.processes {
		p.kill()
	}
}

// timeStarts returns the median time from adding a task to the start of its handler.
func (c crew) timeStarts(ctx context.Context, s site, to string, trials int, apart time.Duration) time.Duration {
	return interleave(2, trials, func() time.Duration {
		time.Sleep(apart/2 + rand.N(apart))
		return timed(func() {
			must(delegation.Enqueue(ctx, s.db(), delegation.Request{Description: load.Quick, To: to}))
			awaitOne(c.started)
		})()
	})[0]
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

// serverCPU goes by ticks, since the server's threads come and go.
func (*graph) serverCPU() time.Duration {
	const tick = 10 * time.Millisecond
	pid := strings.TrimSpace(string(must(os.ReadFile(filepath.Join(os.Getenv("LUBDUB_TEST_NEO4J_HOME"), "pid")))))
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/"+pid+"/stat"))), ") ")
	fields := strings.Fields(rest)
	return tick * time.Duration(must(strconv.Atoi(fields[11]))+must(strconv.Atoi(fields[12])))
}

func percent(share float64) string { return fmt.Sprintf("%.2f%%", share) }

// warmIdle has the server compile what idle workers of both builds ask of it, as one that has run for an hour has.
func (l *lab) warmIdle(ctx context.Context) {
	l.graph.wipe(ctx)
	seedAgents(ctx, l.graph, 1)
	var workers []*process
	for _, s := range []site{l.graph, released{l.graph}} {
		workers = append(workers, start(l.program(s, "subject", agentNames(1)[0], "eager")))
	}
	time.Sleep(20 * time.Second)
	crew{processes: workers}.dismiss()
}

func (l *lab) starts(ctx context.Context) (rows []row) {
	l.warmIdle(ctx)
	for _, queue := range []struct{ to, label string }{{"", "in the pool"}, {agentNames(1)[0], "for one of them"}} {
		took := inTurn(l, func(s site) time.Duration {
			c := l.hire(ctx, s, 6)
			defer c.dismiss()
			return c.timeStarts(ctx, s, queue.to, 21, 400*time.Millisecond)
		})
		rows = append(rows, beside("Adding a task to its start, six idle workers, "+queue.label, each(took, show),
			"median 100 ms; 50 ms", verdict(took[0] <= 100*time.Millisecond && took[1] <= 50*time.Millisecond, "")))
	}
	return rows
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
	watch(l.graph) // or the first build would pay for what the server is still compiling
	var busy builds[float64]
	copy(busy[:], fromBoth(l, watch))
	copy(busy[2:], fromBoth(l, func(s site) float64 { return watch(released{s}) }))
	return []row{
		beside("CPU of six idle workers, with the server", each(busy, percent), "within 1.5× of the release", within(1.5, busy)),
	}
}

func (l *lab) crowds(ctx context.Context) []row {
	type cost struct {
		busy  float64
		start time.Duration
	}
	costs := inTurn(l, func(s site) cost {
		check(os.RemoveAll(filepath.Join(l.folder, "locks"))) // of the crowd before
		c := l.hire(ctx, s, 200)
		defer c.dismiss()
		settle := 8 * time.Second // a new process searches for predecessors
		if _, old := s.(released); old {
			settle = 2 * time.Second
		}
		time.Sleep(settle)
		return cost{percentBusy(s, beatInterval, c.processes...), c.timeStarts(ctx, s, "", 21, 100*time.Millisecond)}
	})
	busy := each(costs, func(c cost) float64 { return c.busy })
	starts := each(costs, func(c cost) time.Duration { return c.start })
	return []row{
		beside("CPU of 200 idle workers, with the server", each(busy, percent), "a quarter of the release's", within(0.25, busy)),
		beside("Adding a task to its start, in the pool of those 200", each(starts, show), "no worse", within(1, starts)),
	}
}
