// Package load has the work that the benchmark and its subjects share.
package load

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// AgentPrefix starts the name of every numbered agent.
const AgentPrefix = "agent-"

// Quick is the text of a task that a subject's worker finishes at once. It finishes no other.
const Quick = "quick"

// AgentNames returns n names, numbered from 1.
func AgentNames(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(AgentPrefix, i+1)
	}
	return names
}

// Worker claims and completes one task, and returns its id, or "" if there was none.
type Worker func() string

// Drain runs a worker for each agent until the queue is empty or the time is up, and returns
// the time for each task. It panics if a task is handed out twice.
func Drain(agents int, limit time.Duration, hire func(agent string) Worker) time.Duration {
	var mu sync.Mutex
	var running sync.WaitGroup
	won, start := map[string]bool{}, time.Now()
	note := func(id string) {
		mu.Lock()
		defer mu.Unlock()
		if won[id] {
			panic(id + " was claimed twice")
		}
		won[id] = true
	}
	for _, name := range AgentNames(agents) {
		work := hire(name)
		running.Go(func() {
			for id := work(); id != ""; id = work() {
				note(id)
				if time.Since(start) > limit {
					return
				}
			}
		})
	}
	running.Wait()
	return time.Since(start) / time.Duration(len(won))
}

// Lubdub hires workers that use the library.
func Lubdub(ctx context.Context, db *fleet.DB) func(agent string) Worker {
	return func(name string) Worker {
		agent := heartbeat.NewAgent(db, name)
		return func() string {
			claim, err := agent.Claim(ctx)
			if errors.Is(err, fleet.ErrNoTask) {
				return ""
			}
			Check(Must(claim, err).Complete(ctx, "done"))
			return claim.ID
		}
	}
}

// Check panics on an error, since a figure from a run that went wrong is worth nothing.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Must is Check for a call with a result.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}
