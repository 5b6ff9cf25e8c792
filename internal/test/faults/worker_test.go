//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Texts that are in one kind of write each, for the proxy to find.
const (
	taskText       = "a task to "
	checkpointText = "checkpoint of "
	resultText     = "result of "
)

// What a task asks of its first owner.
const (
	succeed     = taskText + "complete"
	failOnce    = taskText + "fail once"
	failForGood = taskText + "fail for good"
)

// tryTimeout is short, so that writes are abandoned while they are on their way.
const tryTimeout = 3 * time.Second

// owner does one task, and records all that it asks and is told.
type owner struct {
	history
	agent, task string
	token       int64
}

// write repeats a write until the store has answered.
func (w owner) write(o op, try func(context.Context) error) (ok bool) {
	o.Agent, o.Task, o.Token = w.agent, w.task, w.token
	o = w.begin(o)
	for tries := 0; ; tries++ {
		ctx, cancel := context.WithTimeout(context.Background(), tryTimeout)
		err := try(ctx)
		cancel()
		switch {
		case err == nil:
			w.end(o, stored)
			return true
		case errors.Is(err, fleet.ErrUnavailable):
			time.Sleep(500 * time.Millisecond)
		case !errors.Is(err, fleet.ErrClaimLost):
			panic(fmt.Sprintf("%s: %v", o, err))
		case o.Verb == progress && tries > 0: // only a claim's last write is recognised later
			w.end(o, unknown)
			return false
		default:
			w.end(o, refused)
			return false
		}
	}
}

// advance notes the claim and saves checkpoints, as long as the store takes them.
func (w owner) advance(inherited string, save func(ctx context.Context, checkpoint string) error) (ok bool) {
	w.end(op{Verb: claim, Agent: w.agent, Task: w.task, Token: w.token, Checkpoint: inherited}, stored)
	for step := range 2 {
		time.Sleep(rand.N(time.Second))
		checkpoint := fmt.Sprintf("%stoken %d, step %d", checkpointText, w.token, step)
		if !w.write(op{Verb: progress, Checkpoint: checkpoint}, func(ctx context.Context) error {
			return save(ctx, checkpoint)
		}) {
			return false
		}
	}
	time.Sleep(rand.N(time.Second))
	return true
}

func (w owner) result() string { return fmt.Sprintf("%s%s, token %d", resultText, w.agent, w.token) }

// libraryWorker is a program built on Agent.Work. Its handler ignores its
// context, so that after a freeze it is the store that has to stop it.
func libraryWorker(h history, name string) error {
	ctx, stop := cli.UntilStopped()
	defer stop()
	db, err := storeenv.OpenForAgent(storeenv.Choice{})
	if err != nil {
		return err
	}
	defer db.Close()
	agent := heartbeat.NewAgent(db, name)
	return agent.Work(ctx, func(_ context.Context, c *heartbeat.Claim) (string, error) {
		w := owner{h, name, c.ID, c.Token}
		save := func(ctx context.Context, checkpoint string) error {
			return c.Progress(ctx, heartbeat.Progress{Checkpoint: checkpoint})
		}
		if !w.advance(c.Checkpoint, save) {
			return "", fleet.ErrClaimLost
		}
		w.writeAsLastOwner(db)
		w.finish(c)
		w.noteRole(agent)
		return "", nil // the claim has ended, one way or another
	}, heartbeat.WithConcurrency(3))
}

func (w owner) finish(c *heartbeat.Claim) {
	asked := errors.New("as asked")
	switch {
	case c.Description == failOnce && w.token == 1:
		w.write(op{Verb: fail}, func(ctx context.Context) error { return c.Fail(ctx, asked) })
	case c.Description == failForGood:
		w.write(op{Verb: giveUp}, func(ctx context.Context) error { return c.Fail(ctx, heartbeat.Permanent(asked)) })
	default:
		w.write(op{Verb: complete, Result: w.result()}, func(ctx context.Context) error { return c.Complete(ctx, w.result()) })
	}
}

// writeAsLastOwner plays a former owner that wakes at the worst moment, which chance seldom arranges.
func (w owner) writeAsLastOwner(db *fleet.DB) {
	if w.token -= 2; w.token < 1 {
		return
	}
	const result = resultText + "a former owner"
	w.write(op{Verb: complete, Result: result}, func(ctx context.Context) error {
		stale, err := heartbeat.Resume(ctx, db, w.task, w.token)
		if err != nil {
			return err
		}
		return stale.Complete(ctx, result)
	})
}

func (w owner) noteRole(agent *heartbeat.Agent) {
	ctx, cancel := context.WithTimeout(context.Background(), tryTimeout)
	defer cancel()
	asked := time.Now()
	if role, _, err := agent.HoldsRole(ctx, primary); err == nil {
		w.end(op{Verb: readRole, Agent: w.agent, Token: role.Epoch, Holder: role.Holder, Call: asked}, stored)
	}
}

// taskCommand is the command of `lubdub work`. It saves checkpoints with `lubdub progress`.
func taskCommand(h history, name string) error {
	token, err := strconv.ParseInt(os.Getenv("LUBDUB_TASK_TOKEN"), 10, 64)
	if err != nil {
		return err
	}
	w := owner{h, name, os.Getenv("LUBDUB_TASK_ID"), token}
	save := func(ctx context.Context, checkpoint string) error {
		cmd := exec.CommandContext(ctx, "lubdub", "progress", w.task, "--token", fmt.Sprint(token), "--checkpoint", checkpoint)
		output, err := cmd.CombinedOutput()
		switch status := cmd.ProcessState.ExitCode(); {
		case err == nil:
			return nil
		case status == 4:
			return fleet.ErrClaimLost
		case status == 1 || ctx.Err() != nil:
			return fleet.ErrUnavailable
		default:
			return fmt.Errorf("%w: %s", err, output)
		}
	}
	if !w.advance(os.Getenv("LUBDUB_CHECKPOINT"), save) {
		return fleet.ErrClaimLost
	}
	// `lubdub work` sends the outcome after this process has gone, so nobody records the reply.
	if asked, _ := io.ReadAll(os.Stdin); strings.TrimSpace(string(asked)) == failOnce && token == 1 {
		w.begin(op{Verb: fail, Agent: name, Task: w.task, Token: token})
		return errors.New("as asked")
	}
	w.begin(op{Verb: complete, Agent: name, Task: w.task, Token: token, Result: w.result()})
	_, err = fmt.Print(w.result())
	return err
}
