package lubdub

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/lubdub/work"
	"github.com/lubdub-go/lubdub/internal/cli"
	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/secret"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func (a *app) work() *cobra.Command {
	var flags claimFlags
	var concurrency int
	var silence, drain time.Duration
	var rules, passEnv []string
	command := a.verb("work AGENT [flags] -- COMMAND...", "Run a command for each of an agent's tasks",
		examples("lubdub work writer -- ./summarise.sh", "lubdub work developer --tier complex --silence 10m --cooldown-on 'rate_limit=429' -- ./agent.sh"),
		func(ctx context.Context, args []string) error {
			env, err := a.commandEnv(append(secret.Store(), passEnv...))
			if err != nil {
				return err
			}
			run := work.Command{
				DB: a.db, Argv: args[1:], Env: env, Stderr: a.stderr.Copier(), Stopping: ctx.Done(),
				Silence: silence, Expect: flags.expect,
			}
			// A typing mistake would otherwise use up every task's attempts.
			if _, err := exec.LookPath(run.Argv[0]); err != nil {
				return errs.Invalidf("cannot run %q: %w", run.Argv[0], errors.Unwrap(err)).
					WithHint("Check its name, and that it is executable.")
			}
			for _, text := range rules {
				rule, err := work.ParseRule(text)
				if err != nil {
					return fmt.Errorf("--cooldown-on: %w", err)
				}
				run.Rules = append(run.Rules, rule)
			}
			a.log.Info("worker started", "store", a.db.String(), "agent", args[0])
			return a.newAgent(args[0], flags).Work(ctx, run.Handle, heartbeat.WithConcurrency(concurrency), heartbeat.WithDrain(drain))
		})
	command.Long = `Run a command for each of an agent's tasks.

The command gets the task's text on stdin, and LUBDUB_TASK_ID, LUBDUB_TASK_TOKEN,
LUBDUB_CHECKPOINT and LUBDUB_MODEL in its environment. Its output counts as
progress, and its stdout is the result. A status other than 0 fails the task; 75
reports a rate limit. The command is killed on a timeout or a lost claim, and
does not outlive this program.`
	command.Args = func(cmd *cobra.Command, args []string) error {
		if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
			return errors.New("expected an agent's name, then --, then a command")
		}
		return nil
	}
	flags.define(command)
	command.Flags().IntVar(&concurrency, "concurrency", 1, "how many tasks to run at once")
	cli.DurationVar(command.Flags(), &silence, "silence", 0, "stop and cool down a command that prints nothing for this long, or at all")
	command.Flags().StringArrayVar(&rules, "cooldown-on", nil, "`REASON=REGEX`: cool down when a failed command's last output matches; repeatable")
	cli.DurationVar(command.Flags(), &drain, "drain", 20*time.Second, "how long running commands may go on after SIGTERM")
	passEnvVar(command.Flags(), &passEnv, "the command")
	return command
}
