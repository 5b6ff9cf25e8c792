// Package work makes a command the handler of an agent's tasks.
package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/host/proxy"
	"github.com/lubdub-go/lubdub/internal/host/stream"
	"github.com/lubdub-go/lubdub/internal/host/succession"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Command runs a program once for each task. The secrets of this process's environment are masked in all that it prints.
type Command struct {
	Argv   []string
	Env    []string
	Stderr io.Writer
	Log    *slog.Logger
	// Stopping is closed when the worker has been asked to stop.
	Stopping <-chan struct{}
	// Silence, if not zero, is how long the program may show no life. Expect is what its claims declare.
	// With neither, the task's timeout is its allowance, and a busy processor is a sign of life.
	Silence, Expect time.Duration
	Rules           []Rule
	// Stream, unless it is nil, is what the program prints on stdout.
	Stream *stream.Format
	// Upstreams, unless it is nil, is where a proxy passes the program's model calls on to.
	Upstreams *proxy.Upstreams

	hinted, warnedOfSocket, warnedOfPlugin sync.Once
}

// Handle is a heartbeat.Handler. Users' text reaches the program on stdin and in its environment, never as an argument.
func (c *Command) Handle(ctx context.Context, claim *heartbeat.Claim) (string, error) {
	out := newOutput(os.Environ(), c.Stderr)
	w := &watch{host: host.SessionOf(ctx), claim: claim, out: out, silence: c.Silence, expect: c.Expect}
	handle := c.handlePlain
	if c.Stream != nil {
		handle = c.handleStream
	} else if c.Upstreams != nil {
		handle = c.handleProxied
	}
	result, err := handle(ctx, claim, out, w)
	claim.SetOutput(out.both.last(limits.MaxOutput))
	switch {
	case errors.Is(err, errStopping):
		return "", claim.Release(ctx)
	case err == nil && errors.Is(context.Cause(ctx), fleet.ErrTimeout):
		// The work was done in time, and only its processes outlasted the timeout. Work would count that as a failure.
		err = claim.Complete(context.WithoutCancel(ctx), result)
	}
	return result, err
}

var errStopping = errors.New("the worker is stopping")

func (c *Command) handlePlain(ctx context.Context, claim *heartbeat.Claim, out *output, w *watch) (string, error) {
	w.allowance = c.timeoutAsAllowance(ctx, claim)
	exit, stopped := c.run(ctx, claim, w, io.MultiWriter(w, out.stdout), out.stderr)
	out.close()
	c.hintAtStream(out.result.kept)
	if stopped != nil {
		return "", stopped
	}
	return c.plainOutcome(exit, out, claim.Model)
}

// run returns how the program exited, and why it was stopped if that is what ended it.
func (c *Command) run(ctx context.Context, claim *heartbeat.Claim, w *watch, stdout, stderr io.Writer) (exit, stopped error) {
	if strings.Contains(claim.Checkpoint, "\x00") {
		return errors.New("the task's checkpoint has a NUL byte, which no variable can hold"), nil
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	env, closeSocket := c.serve(ctx, claim, w)
	defer closeSocket()
	if w.stream != nil {
		defer context.AfterFunc(ctx, w.stream.Seal)()
		env = slices.Concat(env, c.streamEnv())
	} else if w.proxy != nil {
		env = w.proxy.Environ(env)
	}

	cmd := proc.Command(ctx, c.Argv)
	if folder, err := succession.Folder(); err == nil { // the worker has warned of it
		cmd.Supersede(filepath.Join(folder, "tasks"), host.SessionOf(ctx).Store+" "+claim.ID)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(claim.Description), stdout, io.MultiWriter(w, stderr)
	cmd.Env = append(slices.Clip(env), "LUBDUB_TASK_ID="+claim.ID, fmt.Sprint("LUBDUB_TASK_TOKEN=", claim.Token),
		"LUBDUB_MODEL="+claim.Model, "LUBDUB_CHECKPOINT="+claim.Checkpoint,
		"LUBDUB_LAST_ERROR="+strings.ReplaceAll(claim.ErrorMessage, "\x00", ""))
	if err := cmd.Start(); err != nil {
		return err, context.Cause(ctx)
	}
	w.received = cmd.Received
	if c.declaresNothing() {
		w.cpu = cmd.CPUTime
	}

	var watcher sync.WaitGroup
	watching, stopWatching := context.WithCancel(ctx)
	watcher.Go(func() {
		if w.run(watching) {
			stop(silence(claim.Model, fmt.Errorf("the command printed nothing for %s", human.Duration(c.Silence))))
		}
	})
	exit = cmd.Wait()
	stopWatching()
	watcher.Wait()
	switch {
	case exit == nil && (w.stream == nil || !cmd.Interrupted()):
		return nil, nil
	case ctx.Err() != nil && cmd.Interrupted():
		return exit, context.Cause(ctx)
	case proc.StopFollows(proc.StatusOf(exit), c.Stopping): // the stop may have signalled the command too
		return exit, errStopping
	}
	return exit, nil
}

func (c *Command) declaresNothing() bool { return c.Silence == 0 && c.Expect == 0 }

// timeoutAsAllowance returns the task's timeout, if nothing else says how long the command may be quiet.
func (c *Command) timeoutAsAllowance(ctx context.Context, claim *heartbeat.Claim) time.Duration {
	agent := agentapi.LimitsNow(ctx, host.SessionOf(ctx), claim.ClaimedBy)
	timeout := cmp.Or(human.FromSeconds(claim.TimeoutSeconds), agent.Timeout.Duration())
	if !c.declaresNothing() || timeout <= agent.Expect.Duration() {
		return 0
	}
	return timeout
}
