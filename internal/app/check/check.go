// Package check is the failover-check program.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const couldNotTell = 3

// Main runs the program and returns its exit status.
func Main(args []string, stdout, stderr io.Writer) int {
	c, err := parse(args)
	if c.answer != "" {
		_, _ = fmt.Fprint(stdout, c.answer)
		return 0
	}
	commands := stdout
	if c.json {
		commands = stderr
	}
	inActions := cli.Getenv("GITHUB_ACTIONS") == "true"
	if inActions {
		stdout, stderr = withoutCommands{stdout, c.json}, withoutCommands{stderr, false}
	}

	var report failover.Report
	if err == nil {
		progress := cli.NewLogStream(stderr)
		report, err = c.run(progress)
		progress.Flush()
	}
	if err != nil {
		report = failover.Unable(err)
		cli.PrintError(stderr, program, err)
	}
	if err := c.print(stdout, report); err != nil {
		cli.PrintError(stderr, program, fmt.Errorf("cannot print the report: %w", err))
		return couldNotTell
	}
	if inActions {
		if err := tellActions(commands, cli.Getenv("GITHUB_STEP_SUMMARY"), report); err != nil {
			cli.PrintError(stderr, program, err)
		}
	}
	return c.exitStatus(report)
}

func (c config) print(stdout io.Writer, report failover.Report) (err error) {
	switch {
	case c.json:
		return cli.PrintJSON(stdout, report)
	case report.Status != failover.StatusUnknown:
		_, err = io.WriteString(stdout, render.Report(report))
	}
	return err
}

func (c config) exitStatus(report failover.Report) int {
	switch {
	case report.Status == failover.StatusOK, report.Status == failover.StatusWarning && c.failOn == "critical":
		return 0
	case report.Status == failover.StatusWarning:
		return 1
	case report.Status == failover.StatusCritical:
		return 2
	default:
		return couldNotTell
	}
}

type checkFunc func(context.Context) (failover.Report, error)

func (c config) run(progress io.Writer) (failover.Report, error) {
	ctx, stop := cli.UntilStopped()
	defer stop()
	db, err := storeenv.Open(c.store)
	if err != nil {
		return failover.Report{}, err
	}
	defer func() { _ = db.Close() }()
	return c.gate(ctx, progress, func(ctx context.Context) (failover.Report, error) { return failover.Check(ctx, db, c.options) })
}

// gate checks until the check has passed for --stable-for, or fails after --wait.
// A passing streak that began in time may finish after it.
func (c config) gate(ctx context.Context, progress io.Writer, check checkFunc) (failover.Report, error) {
	const pollEvery = 500 * time.Millisecond
	giveUp, passingSince, said := time.Now().Add(c.wait), time.Time{}, ""
	for {
		bounded, cancel := context.WithTimeout(ctx, c.timeout)
		report, err := check(bounded)
		cancel()

		now, pause, state := time.Now(), pollEvery, ""
		if err == nil && c.exitStatus(report) == 0 {
			if passingSince = cmp.Or(passingSince, now); now.Sub(passingSince) >= c.stableFor {
				return report, nil
			}
			state = "passing; it has to stay so for " + human.Duration(c.stableFor)
		} else {
			if !now.Before(giveUp) || errors.Is(err, fleet.ErrMisconfigured) || errors.Is(err, fleet.ErrInvalid) {
				return report, err
			}
			passingSince, pause, state = time.Time{}, min(pause, giveUp.Sub(now)), "waiting: "+render.Summary(report)
			if err != nil {
				state = "waiting: cannot tell yet"
			}
		}
		if state != said {
			said = state
			_, _ = io.WriteString(progress, render.Linef("%s: %s", program, state))
		}
		if !timing.Sleep(ctx, pause) {
			return report, errors.New("interrupted before the check had passed")
		}
	}
}
