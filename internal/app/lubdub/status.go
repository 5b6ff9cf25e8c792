package lubdub

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (a *app) status() *cobra.Command {
	var watch bool
	command := a.verb("status", "Show each agent's health, and the open problems",
		examples("lubdub status", "lubdub status --watch"),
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
		if err := a.print(report, start+heading+"\n"+text); err != nil || !timing.Sleep(ctx, time.Second) {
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
