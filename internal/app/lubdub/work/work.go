// Package work makes a command the handler of an agent's tasks.
package work

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/internal/succession"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Command runs a program once for each task. The secrets of this process's environment are masked in all that it prints.
type Command struct {
	DB     *fleet.DB
	Argv   []string
	Env    []string
	Stderr io.Writer
	// Stopping is closed when the worker has been asked to stop.
	Stopping <-chan struct{}
	// Silence, if not zero, is how long the program may show no life. Expect is what its claims declare.
	// With neither, the task's timeout is its allowance, and a busy processor is a sign of life.
	Silence, Expect time.Duration
	Rules           []Rule
}

// Handle is a heartbeat.Handler. Users' text reaches the program on stdin and in its environment, never as an argument.
func (c Command) Handle(ctx context.Context, claim *heartbeat.Claim) (string, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	out := newOutput(os.Environ(), c.Stderr)
	w := &watch{store: records.From(c.DB), claim: claim, out: out, silence: c.Silence, allowance: c.allowance(claim)}

	cmd := proc.Command(ctx, c.Argv)
	if folder, err := succession.Folder(); err == nil { // the worker has warned of it
		cmd.Supersede(filepath.Join(folder, "tasks"), c.DB.String()+" "+claim.ID)
	}
	cmd.Stdin = strings.NewReader(claim.Description)
	cmd.Stdout, cmd.Stderr = io.MultiWriter(w, out.stdout), io.MultiWriter(w, out.stderr)
	cmd.Env = append(slices.Clip(c.Env),
		"LUBDUB_TASK_ID="+claim.ID, fmt.Sprint("LUBDUB_TASK_TOKEN=", claim.Token), "LUBDUB_MODEL="+claim.Model,
		"LUBDUB_CHECKPOINT="+strings.ReplaceAll(claim.Checkpoint, "\x00", "\uFFFD"))

	if err := cmd.Start(); err != nil {
		out.close()
		return c.outcome(err, out, claim.Model)
	}
	if c.Silence == 0 && c.Expect == 0 {
		w.cpu = cmd.CPUTime
	}

	var watcher sync.WaitGroup
	watching, stopWatching := context.WithCancel(ctx)
	watcher.Go(func() {
		if err := w.run(watching); err != nil {
			stop(err)
		}
	})
	err := cmd.Wait()
	stopWatching()
	watcher.Wait()
	out.close()
	claim.SetOutput(out.both.last(limits.MaxOutput))

	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errSilent) && err != nil:
		return "", silence(claim.Model, fmt.Errorf("the command printed nothing for %s", human.Duration(c.Silence)))
	case cause != nil && err != nil:
		return "", cause
	case err != nil && proc.StopFollows(proc.StatusOf(err), c.Stopping): // the stop may have signalled the command too
		return "", claim.Release(ctx)
	}
	return c.outcome(err, out, claim.Model)
}

// allowance returns the task's timeout, if nothing else says how long the command may be quiet.
func (c Command) allowance(claim *heartbeat.Claim) time.Duration {
	policy := records.From(c.DB).Policy().Policy
	timeout := (&records.Task{Task: claim.Task}).Timeout(policy)
	if c.Silence > 0 || c.Expect > 0 || timeout <= policy.Agent(claim.ClaimedBy).Expect {
		return 0
	}
	return timeout
}
