//go:build linux

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestPromisesHoldUnderFaults(t *testing.T) {
	length, seed := durationFrom(t, "LUBDUB_FAULTS_FOR", 18*time.Second), rand.Uint64N(1e9)
	if text := os.Getenv("LUBDUB_FAULTS_SEED"); text != "" {
		var err error
		seed, err = strconv.ParseUint(text, 10, 64)
		require.NoError(t, err, "LUBDUB_FAULTS_SEED")
	}
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		disk, mayFill := smallDisk(t)
		r := newRig(t, storetest.Store{Path: filepath.Join(disk, "fleet.db")}, evidenceDir(t))
		r.torment(length, seed, r.sqliteLane(mayFill))
	})
	t.Run("neo4j", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, storetest.Neo4j(t), evidenceDir(t))
		r.torment(length, seed, r.neo4jLane(os.Getenv("LUBDUB_FAULTS_OWN_SERVER") != ""))
	})
}

func evidenceDir(t *testing.T) string {
	kept := os.Getenv("LUBDUB_FAULTS_DIR")
	if kept == "" {
		return t.TempDir()
	}
	dir, err := os.MkdirTemp(kept, filepath.Base(t.Name())+"-")
	require.NoError(t, err)
	return dir
}

// torment injects faults under load, lets the fleet recover, and judges the run.
func (r *rig) torment(length time.Duration, seed uint64, store lane) {
	var observer, producer, lanes sync.WaitGroup
	observing, stopObserving := context.WithCancel(r.t.Context())
	producing, stopProducing := context.WithCancel(r.t.Context())
	observer.Go(func() { r.observe(observing) })
	producer.Go(func() { r.produce(producing, rand.New(rand.NewPCG(seed, 0))) })
	r.awaitHealth("at the start")

	start := time.Now()
	injecting, stopListening := signal.NotifyContext(r.t.Context(), syscall.SIGUSR1)
	defer stopListening()
	injecting, stopInjecting := context.WithTimeout(injecting, length)
	defer stopInjecting()
	for i, l := range []lane{
		store, monitorLane(r.monitors[0]), monitorLane(r.monitors[1]),
		r.workerLane(r.workers[primary], vanish), r.workerLane(r.workers[standby], hang, replace),
		r.workerLane(r.workers[scripted], crash, wedge),
	} {
		lanes.Go(func() { r.run(injecting, l, rand.New(rand.NewPCG(seed, uint64(i+1)))) })
	}
	<-injecting.Done()
	length = time.Since(start).Round(time.Second)
	lanes.Wait()
	r.awaitHealth("after the faults")
	stopProducing()
	producer.Wait()
	quietFrom := time.Now()
	r.awaitLastTask()
	stopObserving()
	observer.Wait()
	for _, m := range r.members() {
		m.mustBeUp()
		m.kill()
	}
	r.slow = append(r.slow, span{quietFrom, time.Now()}) // with no control, starvation cannot be ruled out

	r.collect()
	r.t.Logf("%s with seed %d\n%s", length, seed, r.totals())
	for _, broken := range r.brokenPromises() {
		r.t.Error(broken)
	}
	assert.NotEmpty(r.t, r.deaths, "the run was too short to show anything")
}

// collect reads what the run has left, and saves what is not in a file yet.
func (r *rig) collect() {
	operator := failover.NewOperator(r.store.Open(r.t))
	patiently(r.t, func() (err error) {
		r.readAt = time.Now()
		if r.tasks, err = operator.Tasks(r.t.Context(), failover.TaskFilter{}); err == nil {
			r.events, err = operator.Events(r.t.Context(), failover.EventFilter{})
		}
		return err
	})
	for i, task := range r.tasks {
		if task.Token > 1 { // a list leaves the earlier attempts out
			patiently(r.t, func() (err error) {
				r.tasks[i], err = operator.Task(r.t.Context(), task.ID)
				return err
			})
		}
	}
	var err error
	r.ops, err = readHistory(r.history.file.Name())
	require.NoError(r.t, err)

	for name, value := range map[string]any{"events": r.events, "tasks": r.tasks, "faults": r.timeline,
		"slow": r.slow, "reports": r.reports} {
		data, err := json.Marshal(value)
		require.NoError(r.t, err)
		require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, name+".json"), data, 0o600))
	}
}

func (e *evidence) totals() string {
	seen := map[string]int{"tasks": len(e.tasks), "programs that failed as they should while cut off": e.refusals}
	for _, o := range e.ops {
		seen["operations"]++
		switch o.Outcome {
		case unknown:
			seen["operations with an unknown outcome"]++
		case refused:
			seen["operations refused for a stale token"]++
		}
	}
	for _, event := range e.events {
		_, released := releasedFrom(event)
		switch {
		case released && strings.Contains(event.Detail, "as its successor found"):
			seen["tasks released by a successor"]++
		case event.Code == fleet.CodeRestarted:
			seen["restarts"]++
		case released:
			seen["tasks released by a monitor or a sidecar"]++
		case event.Code == fleet.CodeBlindGap:
			seen["blind gaps"]++
		case event.Code == fleet.CodeFailover && roleMove.MatchString(event.Detail):
			seen["role moves"]++
		}
	}
	_, seen["convictions of the untouched agent, excused by a starved control"] = e.checkUntouched()

	var text strings.Builder
	list := func(counts map[string]int) {
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(&text, "%7d  %s\n", counts[name], name)
		}
	}
	list(e.injected)
	fmt.Fprintf(&text, "%7d  FAULTS IN ALL\n", len(e.timeline))
	list(seen)
	return text.String()
}
