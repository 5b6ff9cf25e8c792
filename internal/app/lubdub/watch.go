package lubdub

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/sidecar"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/internal/host/proxy"
	"github.com/lubdub-go/lubdub/internal/monitor"
	"github.com/lubdub-go/lubdub/internal/monitor/webhook"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

type watchFlags struct {
	budgets []string
	passEnv []string
	serving servingFlags
	alerts  webhook.Options
}

func (a *app) watch() *cobra.Command {
	var f watchFlags
	command := a.verb("watch NAME [flags] -- COMMAND...", "Run any agent, and stop its loops, hangs and runaway spending",
		examples("lubdub watch coder -- python agent.py", "lubdub watch coder --budget '$20/day' --listen 8000 -- node agent.js",
			"lubdub watch coder --webhook https://hooks.slack.com/services/... -- ./agent"),
		func(_ context.Context, args []string) error { return a.runWatch(args[0], args[1:], f) })
	command.Long = `Run any agent, and stop its loops, hangs and runaway spending.

The command needs no change. Its calls to OpenAI, Anthropic, Gemini or a server
that speaks their APIs pass through a proxy on loopback, which keeps no key and no
text. A model that repeats itself is told so. If it goes on, hangs or spends its
budget, its turn ends with an error that says why.

The command keeps its terminal, and its exit status is this program's: 127 if there
is no such command, and 2 for bad usage. lubdub writes only warnings, to stderr, and
--log-format gives the whole log. It restarts only a worker or a gateway that hangs.
NAME is the agent's name in alerts, in lubdub status and in the fleet file.`
	command.Args = nameAndCommand
	flags := command.Flags()
	cli.BudgetVar(flags, &f.budgets)
	f.serving.define(flags)
	alertFlags(flags, &f.alerts)
	cli.PassEnvVar(flags, &f.passEnv, "the command")
	return command
}

func nameAndCommand(cmd *cobra.Command, args []string) error {
	if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
		return errors.New("expected an agent's name, then --, then a command")
	}
	return nil
}

// runWatch refuses all that it can before the command starts. After that, nothing of lubdub's ends the command.
func (a *app) runWatch(agent string, argv []string, f watchFlags) (err error) {
	if err := limits.AgentName(agent); err != nil {
		return err
	}
	if _, err := exec.LookPath(argv[0]); err != nil {
		a.command.Status = proc.StartFailureStatus(err)
		return errs.Errorf("cannot run %q: %w", argv[0],
			errors.Unwrap(err)).WithHint("Check its name, and that it is executable.")
	}
	if a.logFormat == "" && cli.Getenv("LUBDUB_LOG_FORMAT") == "" {
		a.log = slog.New(newPlainLog(a.stderr, a.streams.Stderr, agent))
	}
	w := sidecar.Watch{
		Agent: agent, Command: argv, Streams: a.streams, Budgets: f.budgets, Store: a.db, Log: a.log, Complaints: a.stderr,
	}
	if w.Env, err = a.commandEnv(f.passEnv); err != nil {
		return err
	}
	if w.Upstreams, err = proxy.FindUpstreams(argv, w.Env, a.log); err != nil {
		return err
	}
	var link string
	if w.Monitor, link, err = a.monitorFor(f); err != nil {
		return err
	}
	a.log.Info(opening(agent, f.budgets, link), always)
	a.stderr.Flush() // so that it comes before the command's first line

	began := time.Now()
	exit, spent := w.Run()
	a.command = exit
	a.log.Info(closing(agent, exit, time.Since(began), spent), always)
	return nil
}

// monitorFor returns the monitor to run beside the command, if any, and its dashboard's address.
func (a *app) monitorFor(f watchFlags) (m *monitor.Monitor, link string, err error) {
	if storeenv.ThroughMonitor(a.db) {
		if f.serving.listen != "" || len(f.alerts.URLs) > 0 || f.alerts.Ping != "" {
			return nil, "", cli.Usagef("lubdub watch", "--listen, --webhook and --ping belong on %s, which is the store", a.db)
		}
		return nil, "", nil
	}
	wiring := monitor.Options{
		Passes: failover.MonitorOptions{Interval: time.Second, Logger: a.log}, Alerts: f.alerts.WithEnv(cli.Getenv),
	}
	if f.serving.listen != "" {
		server, listener, err := a.listen(a.db, f.serving, wiring.Passes.Interval)
		if err != nil {
			return nil, "", err
		}
		wiring.Server, wiring.Listener, link = server, listener, server.Link(listener)
	}
	m, err = monitor.New(a.db, wiring)
	return m, link, err
}

func opening(agent string, budgets []string, link string) string {
	line := "watching " + agent + " for loops, hangs and spending"
	if len(budgets) > 0 {
		line += " over " + strings.Join(budgets, " or ")
	}
	if link != "" {
		line += ", at " + link
	}
	return line
}

func closing(agent string, exit proc.Exit, took time.Duration, spent spend.Spent) string {
	how := "finished"
	if exit.Status != 0 {
		how = exit.String()
	}
	line := fmt.Sprintf("%s %s after %s", agent, how, human.Rough(took))
	used := spend.Tokens(spent.Tokens)
	switch {
	case spent.Tokens == 0:
		return line + "; no tokens were counted"
	case spent.Unpriced == 0:
		used += " (" + spent.Cost.String() + ")"
	case spent.Cost == 0:
		used += " of a model with no known price"
	default:
		used += " (" + spent.Cost.String() + ", and more for a model with no known price)"
	}
	return line + ", and used " + used
}
