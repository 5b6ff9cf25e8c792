package lubdub

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/lubdub/work"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/host/proxy"
	"github.com/lubdub-go/lubdub/internal/host/stream"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

type workFlags struct {
	claimFlags
	concurrency            int
	proxied                bool
	silence, drain         time.Duration
	stream                 string
	rules, passEnv, budget []string
}

func (a *app) work() *cobra.Command {
	var f workFlags
	command := a.agentVerb("work AGENT [flags] -- COMMAND...", "Run a command for each of an agent's tasks",
		examples("lubdub work writer -- ./summarise.sh",
			"lubdub work developer --stream claude -- claude -p --permission-mode acceptEdits",
			"lubdub work developer --tier complex --silence 10m --cooldown-on 'rate_limit=429' -- ./agent.sh"),
		func(ctx context.Context, args []string) error {
			run, err := a.newCommand(args[1:], f)
			if err != nil {
				return err
			}
			run.Stopping = ctx.Done()
			a.log.Info("worker started", "store", a.db.String(), "agent", args[0])
			socket.RemoveDead()
			agent := a.newAgent(args[0], f.claimFlags, heartbeat.WithBudget(f.budget...))
			return agent.Work(ctx, run.Handle, heartbeat.WithConcurrency(f.concurrency), heartbeat.WithDrain(f.drain))
		})
	command.Long = `Run a command for each of an agent's tasks.

The command gets the task's text on stdin, and LUBDUB_TASK_ID, LUBDUB_TASK_TOKEN,
LUBDUB_CHECKPOINT, LUBDUB_LAST_ERROR and LUBDUB_MODEL in its environment. Its
output counts as progress, and its stdout is the result. A status other than 0
fails the task; 75 reports a rate limit. The command is killed on a timeout or a
lost claim, and does not outlive this program.

With --stream, stdout is a coding agent's stream of events. The result is then its
final answer, a tool call may be quiet, a loop is ended, and a vendor's limit
starts a cooldown. If the command is claude or codex, it gets the flags that
print the stream. For any other agent, --proxy reads its model calls, with the
same effect on tools, loops and limits.

The command gets none of lubdub's secrets. The verbs that an agent needs work
without them, through LUBDUB_SOCKET. Keys and tokens are masked in its output.`
	command.Args = func(cmd *cobra.Command, args []string) error {
		if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
			return errors.New("expected an agent's name, then --, then a command")
		}
		return nil
	}
	f.define(command)
	flags := command.Flags()
	flags.IntVar(&f.concurrency, "concurrency", 1, "how many tasks to run at once")
	flags.StringVar(&f.stream, "stream", "", "read stdout as the events of this `CLI`: "+strings.Join(stream.Names(), " or "))
	flags.BoolVar(&f.proxied, "proxy", false, "see the command's turns by passing its model calls on, with no change to its code")
	cli.DurationVar(flags, &f.silence, "silence", 0, "stop and cool down a command that prints nothing for this long, or at all")
	flags.StringArrayVar(&f.rules, "cooldown-on", nil,
		"`REASON=REGEX`: cool down when a failed command's last output matches; repeatable")
	cli.DurationVar(flags, &f.drain, "drain", 20*time.Second, "how long running commands may go on after SIGTERM")
	cli.BudgetVar(flags, &f.budget)
	cli.PassEnvVar(flags, &f.passEnv, "the command")
	return command
}

func (a *app) newCommand(argv []string, f workFlags) (run *work.Command, err error) {
	// A typing mistake would otherwise use up every task's attempts.
	if _, err := exec.LookPath(argv[0]); err != nil {
		return nil, errs.Invalidf("cannot run %q: %w", argv[0], errors.Unwrap(err)).
			WithHint("Check its name, and that it is executable.")
	}
	run = &work.Command{Argv: argv, Stderr: a.stderr.Copier(), Log: a.log, Silence: f.silence, Expect: f.expect}
	for _, text := range f.rules {
		rule, err := work.ParseRule(text)
		if err != nil {
			return nil, fmt.Errorf("--cooldown-on: %w", err)
		}
		run.Rules = append(run.Rules, rule)
	}
	if f.stream != "" && f.proxied {
		return nil, cli.Usagef("lubdub work", "--stream tells all that --proxy would; use one")
	}
	if f.stream != "" {
		if run.Stream, err = stream.Named(f.stream); err == nil {
			run.Argv, err = run.Stream.Complete(argv)
		}
		if err != nil {
			return nil, fmt.Errorf("--stream: %w", err)
		}
	}
	if run.Env, err = a.commandEnv(f.passEnv); err == nil && f.proxied {
		run.Upstreams, err = proxy.FindUpstreams(argv, run.Env, a.log)
	}
	return run, err
}
