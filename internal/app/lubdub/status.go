package lubdub

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/cli"
	"github.com/lubdub-go/lubdub/internal/cli/render"
	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/loop"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (a *app) status() *cobra.Command {
	var watch bool
	command := a.verb("status", "Show each agent's health, and the open problems", examples("lubdub status", "lubdub status --watch"),
		func(ctx context.Context, _ []string) error {
			if watch {
				return a.watchStatus(ctx)
			}
			report, err := a.readStatus(ctx)
			if err != nil {
				return cmp.Or(a.print(report, ""), err)
			}
			return a.print(report, report.text())
		})
	command.Flags().BoolVarP(&watch, "watch", "w", false, "show it again every second")
	return command
}

// fleetStatus is a check's report, and what keeps its problems from being told.
type fleetStatus struct {
	failover.Report
	Mutes []fleet.Mute `json:"mutes,omitempty"`
}

func (a *app) readStatus(ctx context.Context) (s fleetStatus, err error) {
	s.Report, err = failover.Check(ctx, a.db, failover.CheckOptions{})
	if err == nil {
		s.Mutes, err = a.operator.Mutes(ctx)
	}
	return s, err
}

func (s fleetStatus) text() string {
	text := render.Report(s.Report)
	for _, mute := range s.Mutes {
		text += render.Linef("%s", muteText(mute))
	}
	return text
}

func muteText(mute fleet.Mute) string {
	return "alerts about " + cmp.Or(mute.Subject, "anything") + " are muted until " + mute.Until.UTC().Format(time.DateTime+"Z")
}

func (a *app) watchStatus(ctx context.Context) error {
	start := "\n"
	if isTerminal(a.stdout) {
		start = "\x1b[H\x1b[2J"
	}
	for {
		// A store that hangs must not leave the last good table on the screen for long.
		bounded, cancel := context.WithTimeout(ctx, 5*time.Second)
		report, err := a.readStatus(bounded)
		cancel()
		text := report.text()
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // an interrupt is how a watch ends
		case errors.Is(err, fleet.ErrMisconfigured):
			return err
		case err != nil:
			text = "unknown: " + cli.ErrorText(err) + "\n"
		}
		heading := render.Linef("%s, %s", a.db, report.CheckedAt.Format(time.DateTime+"Z"))
		if err := a.print(report, start+heading+"\n"+text); err != nil || !loop.Sleep(ctx, time.Second) {
			return err
		}
	}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

func (a *app) events() *cobra.Command {
	var filter failover.EventFilter
	var follow bool
	command := a.verb("events", "List what has happened", examples("lubdub events --since 1h", "lubdub events --follow"),
		func(ctx context.Context, _ []string) error {
			if follow {
				return a.followEvents(ctx, filter)
			}
			events, err := a.operator.Events(ctx, filter)
			if err != nil {
				return err
			}
			a.warnIfCut(len(events), filter.Limit, "event")
			var text strings.Builder
			for _, event := range events {
				text.WriteString(render.Event(event))
			}
			return a.print(events, cmp.Or(text.String(), "no events\n"))
		})
	cli.DurationVar(command.Flags(), &filter.Since, "since", 0, "only events of the last so long")
	command.Flags().IntVar(&filter.Limit, "limit", defaultLimit, "at most this many, the latest; 0 is all")
	command.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing new events; with --json, one object a line")
	return command
}

const defaultLimit = 1000

func (a *app) warnIfCut(listed, limit int, noun string) {
	if limit == defaultLimit && listed == limit {
		a.warn("these are the latest %s; --limit 0 lists all", human.Count(limit, noun))
	}
}

func (a *app) followEvents(ctx context.Context, filter failover.EventFilter) error {
	reads := loop.NewFailureLog(a.log, "cannot read events", "reading events again")
	for {
		events, err := a.operator.Events(ctx, filter)
		if reads.Note(ctx, err); err != nil && !errors.Is(err, fleet.ErrUnavailable) {
			return err
		}
		if err == nil && len(events) == 0 && filter.From == 0 {
			filter.Limit = 0 // whatever comes next is new, however much of it there is
		}
		for _, event := range events {
			if err := a.print(event, render.Event(event)); err != nil {
				return err
			}
			filter = failover.EventFilter{From: event.Seq + 1, Limit: defaultLimit}
		}
		if !loop.Sleep(ctx, 500*time.Millisecond) {
			return nil
		}
	}
}

func (a *app) stats() *cobra.Command {
	var period time.Duration
	command := a.verb("stats", "Sum up each agent's runs, the most troublesome first", examples("lubdub stats", "lubdub stats --since 7d"),
		func(ctx context.Context, _ []string) error {
			stats, err := a.operator.Stats(ctx, period)
			if err != nil {
				return err
			}
			header := []string{"AGENT", "RUNS", "COMPLETED", "FAILURES", "TIMEOUTS", "P50", "P95", "P99", "MAX"}
			return a.print(stats, render.Table(stats, "no runs ended in the last "+human.Duration(period), header, func(s failover.AgentStats) []any {
				return []any{s.Agent, s.Runs, s.Completed, s.Failures, s.Timeouts, &s.P50Seconds, &s.P95Seconds, &s.P99Seconds, &s.MaxSeconds}
			}))
		})
	cli.DurationVar(command.Flags(), &period, "since", 24*time.Hour, "the period to sum up")
	return command
}
