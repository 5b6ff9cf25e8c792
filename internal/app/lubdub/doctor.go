package lubdub

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/app/lubdub/doctor"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (a *app) doctor() *cobra.Command {
	setup := doctor.Setup{Open: func() (*fleet.DB, error) { return storeenv.Open(a.store) }, Getenv: os.Getenv}
	var roster *cli.Roster
	command := a.bareVerb("doctor", "Check the settings, the store and the fleet's wiring; it writes nothing",
		examples("lubdub doctor", "lubdub doctor --openclaw-config auto"),
		func(ctx context.Context, _ []string) error {
			setup.Roster, setup.OpenClaw = roster.Agents, roster.OpenClawConfig() != ""
			report := doctor.Examine(ctx, setup)
			if err := a.print(report, doctorText(report)); err != nil || report.Status != doctor.Problem {
				return err
			}
			return fmt.Errorf("found %s", human.Count(report.Count(doctor.Problem), "problem"))
		})
	command.Long = `Checks the settings, the connection, the server's version, the schema and how the fleet is wired,
and gives a remedy for each fault. It writes nothing.

With --json, each finding has check, level (ok, advice or problem), detail and remedy. The checks
are settings, connection, version, writes, schema, agents, timestamps, tasks, heartbeats, hangs,
budgets, standbys, monitor and alerts.

Exit status: 0 if nothing is wrong beyond advice, else 1.`
	roster = cli.RosterFlags(command.Flags(), "comma-separated `names` that should be beating too (or LUBDUB_AGENTS)")
	return command
}

func doctorText(report doctor.Report) string {
	var text strings.Builder
	for _, f := range report.Findings {
		text.WriteString(render.Linef("%-8s %-11s %s", f.Level, f.Check, f.Detail))
		if f.Remedy != "" {
			text.WriteString(render.Linef("%20s %s", "", f.Remedy))
		}
	}
	return text.String()
}
