// Command bench measures lubdub beside its peers and prints a table. Start it
// with run.sh, which puts it in a scratch folder with the programs that it measures.
//
// It wipes the Neo4j that LUBDUB_TEST_NEO4J_URI names. Any error ends it, since
// a figure from a run that went wrong is worth nothing.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/pprof"
	"slices"
	"sync"
	"time"
)

// benchmark is a name on the command line, and the rows that it measures.
type benchmark struct {
	name, about string
	run         func(*lab, context.Context) []row
	// waits marks one that is idle for minutes. Those run at the same time as each other.
	waits bool
}

// benchmarks are in the order in which they run. Each takes a few minutes at most.
func benchmarks() []benchmark {
	return []benchmark{
		{name: "beat", about: "one beat for 6, 1,000 and 10,000 agents", run: (*lab).beats},
		{name: "check", about: "failover-check as a process, on 6 and 10,000 agents", run: (*lab).checks},
		{name: "claim", about: "claim and complete, with 6 workers", run: (*lab).claims},
		{name: "contend", about: "the same with 32", run: (*lab).contention},
		{name: "paths", about: "a claim with its completion: directly, through a socket and through a URL", run: (*lab).paths},
		{name: "pass", about: "a monitor pass over 1,000 and 10,000 busy agents", run: (*lab).passes},
		{name: "latency", about: "each operation with 30 ms added", run: (*lab).roundTrips},
		{name: "pages", about: "the data of each page, with 10,000 and 100,000 tasks and events", run: (*lab).pages},
		{name: "start", about: "from adding a task to its start on an idle worker", run: (*lab).starts},
		{name: "first", about: "the same on a worker that has had no task", run: (*lab).firstStarts},
		{name: "report", about: "a report with 4 KiB of text, beside 1 and 1,000 open turns", run: (*lab).reports},
		{name: "proxy", about: "what the proxy adds to a call, and LiteLLM's if litellm is on the PATH", run: (*lab).proxies},
		{name: "idle", about: "the CPU of six idle workers", run: (*lab).idlers},
		{name: "crowd", about: "the CPU of 200 idle workers, and their pool's latency", run: (*lab).crowds},
		{name: "kill", about: "kill -9 to resumed work, in the pool", run: kills("", "in the pool")},
		{name: "standby", about: "the same through a standby", run: kills("main", "through a standby")},
		{name: "restart", about: "a restarted host, and a lost one with a 2 s threshold", run: (*lab).restarts},
		{name: "foreign", about: "the check, with 10,000 and 100,000 tasks of other programs", run: (*lab).foreignBacklogs},
		{name: "history", about: "a list, stats and a run's completion, with as many ended tasks", run: (*lab).histories},
		{name: "monitor", about: "an idle monitor's CPU, with as many pending", run: (*lab).idleMonitors},
		{name: "bulk", about: "a list of tasks with results of 1 MiB", run: (*lab).bulk},
		{name: "openclaw", about: "a warm turn of a real gateway, with and without the plugin", run: (*lab).gateways},
		{name: "sidecar", about: "the sidecar's memory and idle CPU (2 min)", run: (*lab).sidecars, waits: true},
		{name: "host", about: "a lost host on the defaults (2 min)", run: (*lab).lostHost, waits: true},
		{name: "asynq", about: "Asynq's recovery from kill -9 (2 to 3 min)", run: (*lab).asynqRecovery, waits: true},
		{name: "backlog", about: "a claim with 100,000 pending, and with 250,000 finished", run: (*lab).backlogs},
		{name: "cold", about: "200 workers that start at once on a new Neo4j", run: (*lab).coldStarts},
	}
}

func main() {
	log.SetFlags(log.Ltime)
	validate := flag.Bool("validate", false, "only check the arguments")
	profile := flag.String("cpuprofile", "", "write this process's CPU profile to `file`")
	redis := flag.String("asynq", "", "be a worker of Asynq's, on the Redis at `address`")
	flag.Usage = usage
	flag.Parse()
	ctx := context.Background()
	if *redis != "" {
		runAsynqWorker(*redis)
		return
	}
	chosen := choose(flag.Args())
	if *validate {
		return
	}
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	l := newLab(ctx)
	defer l.close()
	printTable(os.Stdout, l.measure(ctx, chosen))
}

func usage() {
	fmt.Fprintln(os.Stderr, "Usage: bench/run.sh [-cpuprofile FILE] [ROW...]\n\nRows:")
	for _, b := range benchmarks() {
		fmt.Fprintf(os.Stderr, "  %-9s %s\n", b.name, b.about)
	}
	os.Exit(2)
}

func choose(names []string) []benchmark {
	for _, name := range names {
		if !slices.ContainsFunc(benchmarks(), func(b benchmark) bool { return b.name == name }) {
			fmt.Fprintf(os.Stderr, "bench: there is no row %q\n", name)
			usage()
		}
	}
	return slices.DeleteFunc(benchmarks(), func(b benchmark) bool { return len(names) > 0 && !slices.Contains(names, b.name) })
}

func (l *lab) measure(ctx context.Context, chosen []benchmark) []row {
	rows := make([][]row, len(chosen))
	var running sync.WaitGroup
	for i, b := range chosen {
		if together := b.waits && i > 0 && chosen[i-1].waits; !together {
			running.Wait()
			l.wipe(ctx)
		}
		running.Go(func() {
			start := time.Now()
			rows[i] = b.run(l, ctx)
			log.Printf("%s took %s", b.name, time.Since(start).Round(time.Second))
			for _, r := range rows[i] { // so that a later failure does not lose them
				log.Printf("  %s", r)
			}
		})
	}
	running.Wait()
	return slices.Concat(rows...)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
