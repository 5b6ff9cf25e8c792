package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/lubdub-go/lubdub/internal/app/sidecar"
	"github.com/lubdub-go/lubdub/internal/cli"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// The first arguments with which the demo runs its own program again.
const (
	sidecarPart = "__demo-sidecar"
	workerPart  = "__demo-worker"
)

// What the demo does to a worker.
const (
	kill = syscall.SIGKILL
	hang = syscall.SIGUSR1
	wake = syscall.SIGUSR2
)

const (
	steps    = 6
	stepTime = 400 * time.Millisecond
)

// RunPart plays one of the demo's processes, if args ask for that.
func RunPart(args []string, stdin, stdout, stderr *os.File) (status int, asked bool) {
	switch {
	case len(args) > 0 && args[0] == sidecarPart:
		return sidecar.Main(args[1:], stdin, stdout, stderr), true
	case len(args) == 2 && args[0] == workerPart:
		if err := work(args[1], stdin, stdout); err != nil {
			cli.PrintError(stderr, "demo worker", err)
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

// remark is a line from a worker to the director.
type remark struct {
	Agent     string
	PID       int
	Text      string
	Completed string // the id of a task whose completion the store accepted
}

type worker struct {
	name    string
	remarks *json.Encoder
	signals chan os.Signal
}

func work(name string, lifeline io.Reader, out io.Writer) error {
	ctx, stop := cli.UntilStopped()
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, lifeline)
		stop()
	}()
	db, err := storeenv.Open("")
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()

	w := worker{name, json.NewEncoder(out), make(chan os.Signal, 2)}
	signal.Notify(w.signals, hang, wake)
	w.say("", "is up, as process %d", os.Getpid())
	agent := heartbeat.NewAgent(db, name, heartbeat.WithLogger(slog.New(slog.DiscardHandler)))
	return agent.Work(ctx, func(_ context.Context, c *heartbeat.Claim) (string, error) { return w.handle(ctx, c) }, heartbeat.WithDrain(0))
}

func (w worker) say(completed, format string, args ...any) {
	_ = w.remarks.Encode(remark{w.name, os.Getpid(), fmt.Sprintf(format, args...), completed})
}

func stepsDone(checkpoint string) (done int) {
	_, _ = fmt.Sscanf(checkpoint, "step %d", &done) // no checkpoint is no steps
	return done
}

// handle ignores the claim's own context, as a hung handler would, to show that the token alone keeps it from doing harm.
func (w worker) handle(ctx context.Context, c *heartbeat.Claim) (string, error) {
	if c.Checkpoint == "" {
		w.say("", "starts %s", c.ID)
	} else {
		w.say("", "resumes %s from its checkpoint, %q", c.ID, c.Checkpoint)
	}
	for step := stepsDone(c.Checkpoint) + 1; step <= steps; step++ {
		if hung := w.takeStep(ctx); hung {
			break // and hurry to finish
		}
		if err := c.Progress(ctx, heartbeat.Progress{Checkpoint: fmt.Sprintf("step %d of %d", step, steps)}); err != nil {
			return "", err
		}
	}
	result := "done by " + w.name
	err := c.Complete(ctx, result)
	for errors.Is(err, fleet.ErrUnavailable) && ctx.Err() == nil {
		time.Sleep(stepTime)
		err = c.Complete(ctx, result)
	}
	switch {
	case err == nil:
		w.say(c.ID, "completes %s", c.ID)
	case errors.Is(err, fleet.ErrClaimLost):
		w.say("", "tries to complete %s, and is refused: its token %d is stale", c.ID, c.Token)
	}
	return result, err
}

func (w worker) takeStep(ctx context.Context) (hung bool) {
	done := time.After(stepTime)
	for {
		select {
		case received := <-w.signals:
			if received == wake {
				return hung
			}
			hung, done = true, nil
		case <-done:
			return false
		case <-ctx.Done():
			return false
		}
	}
}
