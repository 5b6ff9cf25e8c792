// This example is an agent in Go. It counts the words of each task, a line at
// a time, so that another agent can carry on from where it stopped.
//
//	go run ./examples/go counter
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: go run ./examples/go AGENT")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(name string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	db, err := store.FromEnv(ctx)
	if err != nil {
		return err
	}
	defer db.Close()

	// Work writes both heartbeats, so this program needs no sidecar.
	return heartbeat.NewAgent(db, name).Work(ctx, countWords)
}

func countWords(ctx context.Context, c *heartbeat.Claim) (string, error) {
	var done, words int
	if c.Checkpoint != "" {
		if _, err := fmt.Sscan(c.Checkpoint, &done, &words); err != nil {
			return "", heartbeat.Permanent(fmt.Errorf("cannot read the checkpoint: %w", err))
		}
	}
	for i, line := range strings.Split(c.Description, "\n") {
		if i < done {
			continue
		}
		n, err := askModel(ctx, line)
		if err != nil {
			return "", err
		}
		words += n
		err = c.Progress(ctx, heartbeat.Progress{Step: fmt.Sprint("line ", i+1), Checkpoint: fmt.Sprint(i+1, words)})
		if err != nil && !errors.Is(err, fleet.ErrUnavailable) { // an outage is no reason to stop working
			return "", err
		}
	}
	return fmt.Sprint(words, " words"), nil
}

// askModel stands for the slow call that a real agent makes. Two lines show how it can fail.
func askModel(ctx context.Context, line string) (int, error) {
	switch line {
	case "!busy": // rests the agent, and uses none of the task's attempts
		return 0, &heartbeat.Failure{Err: errors.New("too many requests"), Reason: fleet.ReasonRateLimit, RetryAfter: time.Minute}
	case "!refuse":
		return 0, heartbeat.Permanent(errors.New("the model refused"))
	}
	return len(strings.Fields(line)), context.Cause(ctx)
}
