//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/test/faultproxy"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// The agents.
const (
	primary   = "main"   // the library, under a sidecar
	standby   = "ops"    // the library, with its own Writer
	scripted  = "shell"  // `lubdub work`, under a sidecar
	untouched = "steady" // as main, but it meets only the faults of the store and the monitors
)

// The defaults' proportions, 30 times as fast.
const (
	beatInterval        = time.Second
	infraThreshold      = 4 * time.Second
	functionalThreshold = 3 * time.Second
	breakerPause        = 2 * time.Second
	grace               = 2*breakerPause + beatInterval
	stuckDead           = 30 * time.Second
)

// longestOutage allows for Neo4j to start and plan its statements on the busiest machine.
const longestOutage = 7 * time.Minute

var shortPolicy = fmt.Sprintf(`
policy: {beat_interval: %s, infra_threshold: %s, breaker_pause: %s, stuck_dead: %s,
  functional_threshold: %s, stuck_warn: 10s, failback_after: 100ms, mass_failure_hold: 10s, max_attempts: 100}
`, beatInterval, infraThreshold, breakerPause, stuckDead, functionalThreshold)

// rig is a fleet at work on one store.
type rig struct {
	launcher
	store   storetest.Store
	history history
	db      *fleet.DB         // by the same way as the fleet
	proxy   *faultproxy.Proxy // in front of Neo4j, for everybody

	workers  map[string]*member
	links    map[string]*faultproxy.Proxy // in front of proxy, for one worker each
	monitors []*member

	mu sync.Mutex
	evidence
}

func newRig(t *testing.T, store storetest.Store, dir string) *rig {
	r := &rig{store: store, workers: map[string]*member{}, links: map[string]*faultproxy.Proxy{}}
	r.injected = map[string]int{}
	apply(t, store, shortPolicy)
	if store.Neo4j != nil {
		r.proxy, store = behindProxy(t, store)
	}
	r.db = store.Open(t)
	r.launcher = launcher{t, programtest.Bin(t), dir, cleanEnv(t)}.with(store.Env()...)
	var err error
	r.history, err = openHistory(filepath.Join(dir, "history.jsonl"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.history.file.Close() })

	self, err := os.Executable()
	require.NoError(t, err)
	for _, name := range []string{primary, standby, scripted, untouched} {
		m := &member{launcher: r.launcher, name: name, wrapped: name != standby,
			argv: []string{self, asWorker, r.history.file.Name(), name}}
		if name == scripted {
			m.argv = []string{"lubdub", "work", name, "--", self, asCommand, r.history.file.Name(), name}
		}
		if m.wrapped && name != untouched {
			m.serveProbe()
		}
		if store.Neo4j != nil && name != untouched {
			link, linked := behindProxy(t, store)
			r.links[name], m.launcher = link, m.with(linked.Env()...)
		}
		r.workers[name] = m
	}
	for _, name := range []string{"monitor-1", "monitor-2"} {
		r.monitors = append(r.monitors,
			&member{launcher: r.launcher, name: name, argv: []string{"lubdub", "monitor", "--interval", "500ms"}})
	}
	for _, m := range r.members() {
		t.Cleanup(m.kill)
		m.start()
	}
	return r
}

// whileUnavailable repeats a call for which a cold or starved server was too slow.
func whileUnavailable(call func() error) (err error) {
	within(longestOutage, func() bool {
		err = call()
		return !errors.Is(err, fleet.ErrUnavailable)
	})
	return err
}

func patiently(t *testing.T, call func() error) {
	t.Helper()
	require.NoError(t, whileUnavailable(call))
}

func apply(t *testing.T, store storetest.Store, fleetFile string) {
	operator := failover.NewOperator(store.Open(t))
	patiently(t, func() error {
		_, err := operator.Apply(t.Context(), []byte(fleetFile))
		return err
	})
}

func behindProxy(t *testing.T, store storetest.Store) (*faultproxy.Proxy, storetest.Store) {
	server := *store.Neo4j
	proxy := faultproxy.Start(t, strings.TrimPrefix(server.URI, "bolt://"))
	server.URI = "bolt://" + proxy.Addr()
	return proxy, storetest.Store{Neo4j: &server}
}

func (r *rig) members() []*member {
	return append([]*member{r.workers[primary], r.workers[standby], r.workers[scripted], r.workers[untouched]}, r.monitors...)
}

func (r *rig) note(change func(*evidence)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.evidence)
}

// latest returns the last report that the observer got, if any.
func (r *rig) latest() (report failover.Report) {
	r.note(func(e *evidence) {
		if len(e.reports) > 0 {
			report = e.reports[len(e.reports)-1]
		}
	})
	return report
}

// observe checks the fleet until ctx ends. As an operator would, it cuts short
// the waits that grow to many minutes under any policy: cooldowns and failback.
func (r *rig) observe(ctx context.Context) {
	operator := failover.NewOperator(r.db)
	for settled := time.Now(); timing.Sleep(ctx, 400*time.Millisecond); {
		report, err := failover.Check(ctx, r.db, failover.CheckOptions{})
		if err == nil {
			r.note(func(e *evidence) { e.reports = append(e.reports, report) })
		}
		for _, agent := range report.Agents { // what fails here is tried again next time
			switch {
			case agent.Degraded:
				_, _ = operator.ClearCooldowns(ctx, agent.Name, failover.All)
			case agent.Name != primary:
			case agent.ServedBy == primary || agent.Unavailable != "":
				settled = time.Now()
			case time.Since(settled) > infraThreshold:
				_, _ = operator.SwitchRole(ctx, primary, primary)
			}
		}
	}
}

// produce adds tasks until ctx ends. It is also the control: when its writes
// are slow or late, the machine is too busy for a sidecar's to be blamed.
func (r *rig) produce(ctx context.Context, dice *rand.Rand) {
	const pause = 400 * time.Millisecond
	for n := 0; ctx.Err() == nil; n++ {
		request := delegation.Request{
			ID:          fmt.Sprint("task-", n),
			To:          pick(dice, "", "", "", "", primary, untouched),
			Description: pick(dice, succeed, succeed, succeed, succeed, succeed, succeed, failOnce, failForGood),
		}
		o := r.history.begin(op{Verb: add, Task: request.ID})
		for added, giveUp := false, time.Now().Add(longestOutage); !added; {
			start := time.Now()
			try, cancel := context.WithTimeout(context.Background(), tryTimeout)
			_, err := delegation.Enqueue(try, r.db, request)
			cancel()
			if added = err == nil; added {
				r.history.end(o, stored)
			} else if !assert.ErrorIs(r.t, err, fleet.ErrUnavailable) || !assert.True(r.t, start.Before(giveUp), "%v", err) {
				return
			}
			time.Sleep(pause)
			if time.Since(start) > pause+beatInterval/2 {
				r.note(func(e *evidence) { e.slow = append(e.slow, span{start, time.Now()}) })
			}
		}
	}
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

// awaitHealth waits for a report, newer than the call, in which all is well.
func (r *rig) awaitHealth(when string) {
	since := time.Now()
	well := within(longestOutage, func() bool {
		report := r.latest()
		unwell := slices.ContainsFunc(report.Agents, func(a failover.AgentReport) bool {
			return a.State != failover.Healthy || a.Degraded
		})
		// Some tasks ask to be failed for good.
		troubled := slices.ContainsFunc(report.Problems, func(p fleet.Problem) bool { return p.Code != fleet.CodeTaskExhausted })
		return report.CheckedAt.After(since) && len(report.Agents) == len(r.workers) && report.MonitorRunning &&
			!unwell && !troubled
	})
	assert.True(r.t, well, "the fleet is not well %s: %+v", when, r.latest())
}

// awaitLastTask waits until no task is pending or held, for as long as their number keeps falling.
func (r *rig) awaitLastTask() {
	open := func() (n int, err error) {
		for _, status := range []fleet.TaskStatus{fleet.Pending, fleet.InProgress} {
			tasks, err := failover.NewOperator(r.db).Tasks(r.t.Context(), failover.TaskFilter{Status: status})
			if n += len(tasks); err != nil {
				return 0, err
			}
		}
		return n, nil
	}
	// Twice, since a task can move between the two reads.
	for fewest, fell, empty := -1, time.Now(), 0; empty < 2 &&
		time.Since(fell) < programtest.Patience; time.Sleep(250 * time.Millisecond) {
		n, err := open()
		if err == nil && (fewest < 0 || n < fewest) {
			fewest, fell = n, time.Now()
		}
		if empty++; err != nil || n > 0 {
			empty = 0
		}
	}
}
