package main

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

// host is a worker under its sidecar.
type host struct {
	sidecar *process
	worker  *os.Process
}

// startHost gives each agent a host of its own, as far as a successor can tell.
func (l *lab) startHost(s site, agent string) host {
	cmd := l.program(s, "heartbeat-writer", "--agents", agent, "--", l.path("worker"), agent)
	cmd.Env = append(cmd.Env, "LUBDUB_LOCK_DIR="+filepath.Join(l.folder, "locks", agent))
	sidecar := start(cmd)
	return host{sidecar, must(os.FindProcess(must(strconv.Atoi(sidecar.line()))))}
}

func (h host) awaitHandler() { h.sidecar.line() }

// lose kills the sidecar first, so that nothing reports the worker's end. The worker is stopped, so that it cannot either.
func (h host) lose() {
	_ = h.worker.Signal(syscall.SIGSTOP)
	h.sidecar.kill()
	_ = h.worker.Kill() // it may have gone with its sidecar
}

// anyMoment waits until the monitor's passes and the workers' polls could be anywhere in their cycles.
func anyMoment() { time.Sleep(200*time.Millisecond + rand.N(time.Second)) }

// killWorker returns the time from kill -9 of main's worker to the start of its task's handler on one of five others.
func (l *lab) killWorker(ctx context.Context, s site, taskFor string) time.Duration {
	s.wipe(ctx)
	enqueue(ctx, s.db(), taskFor)
	defer start(l.program(s, "lubdub", "monitor")).kill()
	victim := l.startHost(s, policy.MainAgent)
	defer victim.lose()
	victim.awaitHandler()
	resumed := make(chan struct{}, 1)
	for _, name := range append(agentNames(4), policy.OpsAgent) {
		survivor := l.startHost(s, name)
		defer survivor.lose()
		go survivor.sidecar.forward(resumed)
	}
	time.Sleep(300 * time.Millisecond) // for the last of them to start
	anyMoment()
	return timed(func() {
		check(victim.worker.Kill())
		awaitOne(resumed)
	})()
}

// restartHost returns the time from kill -9 of a sidecar and its worker, which
// are started again at once, to the start of their task's handler. No monitor is needed.
func (l *lab) restartHost(ctx context.Context, s site) time.Duration {
	s.wipe(ctx)
	enqueue(ctx, s.db(), "")
	victim := l.startHost(s, "restarted")
	victim.awaitHandler()
	anyMoment()
	killedAt := time.Now()
	victim.lose()
	successor := l.startHost(s, "restarted")
	defer successor.lose()
	successor.awaitHandler()
	return time.Since(killedAt)
}

// loseHost returns the time from the loss of a host to the start of its task's handler on another.
// The host is lost at the worst moment: just after a beat and a claim.
func (l *lab) loseHost(ctx context.Context, s site) time.Duration {
	enqueue(ctx, s.db(), "")
	defer start(l.program(s, "lubdub", "monitor")).kill()
	anyMoment()
	victim := l.startHost(s, "victim")
	victim.awaitHandler()
	time.Sleep(50 * time.Millisecond) // the claim can be ahead of the sidecar's first beat
	victim.lose()
	lostAt := time.Now()
	survivor := l.startHost(s, "survivor")
	defer survivor.lose()
	survivor.awaitHandler()
	return time.Since(lostAt)
}

// trials runs on both stores at once, since a trial is nearly all waiting.
func (l *lab) trials(n int, trial func(site) time.Duration) pair[[]time.Duration] {
	return fromBoth(l, func(s site) (samples []time.Duration) {
		for range n {
			samples = append(samples, trial(s))
		}
		return samples
	})
}

func spread(samples []time.Duration) string {
	if len(samples) == 1 {
		return show(samples[0]) + " (one trial)"
	}
	return show(median(samples)) + " (worst " + show(slices.Max(samples)) + ")"
}

// kills makes the benchmark of a task that is for an agent, or with "" in the pool.
func kills(taskFor, label string) func(*lab, context.Context) []row {
	return func(l *lab, ctx context.Context) []row {
		l.warmIdle(ctx)
		took := inTurn(l, func(s site) (samples []time.Duration) {
			for range 14 {
				samples = append(samples, l.killWorker(ctx, s, taskFor))
			}
			return samples[3:] // the first have the server plan each statement
		})
		return []row{rowOf("`kill -9` to resumed work, six agents, "+label, took, spread, "")}
	}
}

func (l *lab) restarts(ctx context.Context) []row {
	restarted := l.trials(9, func(s site) time.Duration { return l.restartHost(ctx, s) })
	lost := l.trials(3, func(s site) time.Duration {
		s.wipe(ctx)
		must(failover.NewOperator(s.db()).Apply(ctx, []byte("policy: {beat_interval: 500ms, infra_threshold: 2s}")))
		return l.loseHost(ctx, s)
	})
	return []row{
		rowOf("`kill -9` of sidecar and worker, started again, to resumed work", restarted, spread, ""),
		rowOf("Lost host to resumed work, 2 s threshold", lost, spread, ""),
	}
}

func (l *lab) lostHost(ctx context.Context) []row {
	took := l.trials(1, func(s site) time.Duration { return l.loseHost(ctx, s) })
	return []row{rowOf("Lost host to resumed work, defaults", took, spread, "")}
}
