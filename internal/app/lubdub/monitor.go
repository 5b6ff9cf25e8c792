package lubdub

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/lubdub/work"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/monitor"
	"github.com/lubdub-go/lubdub/internal/monitor/webhook"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

type monitorFlags struct {
	once, dryRun                          bool
	interval, checkInterval, checkTimeout time.Duration
	checks, passEnv                       []string
	serving                               servingFlags
	alerts                                webhook.Options
}

func (a *app) monitor() *cobra.Command {
	var f monitorFlags
	command := a.verb("monitor", "Release failed agents' tasks, move roles and raise problems",
		examples("lubdub monitor --listen 127.0.0.1:8000",
			"lubdub monitor --webhook https://hooks.slack.com/services/...",
			"lubdub monitor --once --dry-run", "lubdub monitor --check 'disk=./check-disk.sh'"),
		func(ctx context.Context, _ []string) error { return a.runMonitor(ctx, f) })
	command.Long = `Release failed agents' tasks, move roles and raise problems. Any number may run at once.

A --check command's output is its problem's detail. A status above 2, or a timeout, means
that the check itself is broken. With --once, the exit status is 1 if an alert cannot be sent.`
	command.PreRun = func(*cobra.Command, []string) { a.store.Direct = true }
	flags := command.Flags()
	flags.BoolVar(&f.once, "once", false, "make one pass, as from cron, and print its events")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print what one pass would do, and write nothing")
	cli.DurationVar(flags, &f.interval, "interval", 0,
		"time between passes (default 1s); with --once, how often you run it (default 1m)")
	flags.StringArrayVar(&f.checks, "check", nil, "`NAME=COMMAND` to run as a check: 0 ok, 1 warning, 2 critical; repeatable")
	cli.DurationVar(flags, &f.checkInterval, "check-interval", 0, "time between runs of each check (default: --interval)")
	cli.DurationVar(flags, &f.checkTimeout, "check-timeout", 10*time.Second, "how long a check may take")
	cli.PassEnvVar(flags, &f.passEnv, "the checks")
	f.serving.define(flags)
	alertFlags(flags, &f.alerts)
	return command
}

func (a *app) runMonitor(ctx context.Context, f monitorFlags) error {
	options := failover.MonitorOptions{Interval: f.interval, DryRun: f.dryRun, Logger: a.log}
	env, err := a.commandEnv(append(secret.Store(), f.passEnv...)) // a check is the operator's own, and often asks the store
	if err != nil {
		return err
	}
	for _, text := range f.checks {
		check, err := work.ParseCheck(text, env)
		if err != nil {
			return fmt.Errorf("--check: %w", err)
		}
		check.Interval, check.Timeout = f.checkInterval, f.checkTimeout
		options.Checks = append(options.Checks, check)
	}
	onePass := f.once || f.dryRun
	if onePass {
		options.Logger = slog.New(withoutEvents{a.log.Handler()})
	}
	if onePass && f.serving.listen != "" {
		return cli.Usagef("lubdub monitor", "--listen needs a monitor that keeps running; drop --once and --dry-run")
	}
	wiring, started := monitor.Options{Passes: options, Alerts: f.alerts.WithEnv(cli.Getenv)}, []any{"store", a.db.String()}
	if f.serving.listen != "" {
		server, listener, err := a.listen(a.db, f.serving, f.interval)
		if err != nil {
			return err
		}
		wiring.Server, wiring.Listener, started = server, listener, append(started, "url", server.Link(listener))
	}
	m, err := monitor.New(a.db, wiring)
	if err != nil {
		return err
	}
	if !onePass {
		a.log.Info("monitor started", started...)
		return m.Run(ctx)
	}

	report, err := m.Once(ctx)
	if err != nil && len(report.Events) == 0 {
		return err
	}
	text := eventLines(report.Events)
	if f.dryRun {
		text += "dry run: nothing was written\n"
	}
	return cmp.Or(a.print(report.Events, text), err)
}

// withoutEvents keeps out of the log the events that a single pass prints anyway.
type withoutEvents struct{ slog.Handler }

func (h withoutEvents) Handle(ctx context.Context, record slog.Record) error {
	isEvent := false
	record.Attrs(func(attr slog.Attr) bool {
		isEvent = attr.Key == "change"
		return !isEvent
	})
	if isEvent {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

func (h withoutEvents) WithAttrs(attrs []slog.Attr) slog.Handler {
	return withoutEvents{h.Handler.WithAttrs(attrs)}
}
