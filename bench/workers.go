package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// agentPrefix starts the name of every numbered agent.
const agentPrefix = "agent-"

// quick is the text of a task that ./worker finishes at once.
const quick = "quick"

// agentNames returns n names, numbered from 1.
func agentNames(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(agentPrefix, i+1)
	}
	return names
}

// worker claims and completes one task, and returns its id, or "" if there was none.
type worker func() string

// drain runs a worker for each agent until the queue is empty or 1.5 s are up, and returns
// the time for each task. It panics if a task is handed out twice.
func drain(agents int, hire func(agent string) worker) time.Duration {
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
	for _, name := range agentNames(agents) {
		work := hire(name)
		running.Go(func() {
			for id := work(); id != ""; id = work() {
				note(id)
				if time.Since(start) > 1500*time.Millisecond {
					return
				}
			}
		})
	}
	running.Wait()
	return time.Since(start) / time.Duration(len(won))
}

// libraryWorker hires workers that use the library.
func libraryWorker(ctx context.Context, db *fleet.DB) func(agent string) worker {
	return func(name string) worker {
		agent := heartbeat.NewAgent(db, name)
		return func() string {
			claim, err := agent.Claim(ctx)
			if errors.Is(err, fleet.ErrNoTask) {
				return ""
			}
			check(must(claim, err).Complete(ctx, "done"))
			return claim.ID
		}
	}
}
