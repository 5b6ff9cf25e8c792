package demo

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/sidecar"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// The first arguments with which the demo runs its own program again.
const (
	sidecarPart = "__demo-sidecar"
	workerPart  = "__demo-worker"
)

const (
	steps    = 6
	halfWay  = 2
	stepTime = 300 * time.Millisecond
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
	ChatEnded bool
}

type worker struct {
	name  string
	out   io.Writer
	turns *heartbeat.Turns
}

func work(name string, orders io.Reader, out io.Writer) error {
	ctx, stop := cli.UntilStopped()
	defer stop()
	db, err := storeenv.OpenForAgent(storeenv.Choice{})
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	agent := heartbeat.NewAgent(db, name, heartbeat.WithLogger(slog.New(slog.DiscardHandler)))
	w := &worker{name: name, out: out}
	if w.turns, err = agent.OpenTurns(ctx); err != nil {
		return err
	}
	defer w.turns.Close()

	go w.obey(ctx, orders)
	w.say("is up, as process %d", os.Getpid())
	return agent.Work(ctx, func(_ context.Context, c *heartbeat.Claim) (string, error) { return w.handle(ctx, c) })
}

func (w *worker) obey(ctx context.Context, orders io.Reader) {
	for lines := bufio.NewScanner(orders); lines.Scan(); {
		w.chat(ctx, lines.Text())
	}
}

func (w *worker) say(format string, args ...any) { w.tell(remark{Text: fmt.Sprintf(format, args...)}) }

func (w *worker) tell(r remark) {
	r.Agent, r.PID = w.name, os.Getpid()
	_ = json.NewEncoder(w.out).Encode(r)
}

func stepsDone(checkpoint string) (done int) {
	_, _ = fmt.Sscanf(checkpoint, "step %d", &done) // no checkpoint is no steps
	return done
}

// handle ignores the claim's own context, as a hung handler would, to show that the token alone keeps it from doing harm.
// Only the standby gets past half way, so that no task is finished before its scene has been played.
func (w *worker) handle(running context.Context, c *heartbeat.Claim) (string, error) {
	if c.Checkpoint == "" {
		w.say("starts %s", c.ID)
	} else {
		w.say("resumes %s from its checkpoint, %q", c.ID, c.Checkpoint)
	}
	for step := stepsDone(c.Checkpoint) + 1; step <= steps; step++ {
		if step > halfWay && w.name != standby {
			<-running.Done() // only SIGTERM wakes it, and then it hurries to finish
			return w.complete(running, c)
		}
		time.Sleep(stepTime)
		if err := c.Progress(running, heartbeat.Progress{Checkpoint: fmt.Sprintf("step %d of %d", step, steps)}); err != nil {
			return "", err
		}
	}
	return w.complete(running, c)
}

func (w *worker) complete(running context.Context, c *heartbeat.Claim) (string, error) {
	result := "done by " + w.name
	err := c.Complete(context.WithoutCancel(running), result)
	for errors.Is(err, fleet.ErrUnavailable) && timing.Sleep(running, stepTime) {
		err = c.Complete(running, result)
	}
	switch {
	case err == nil:
		w.tell(remark{Text: "completes " + c.ID, Completed: c.ID})
	case errors.Is(err, fleet.ErrClaimLost):
		w.say("tries to complete %s, and is refused: its token is stale", c.ID)
	}
	return result, err
}
