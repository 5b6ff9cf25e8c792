package lubdub

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/cli/render"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (a *app) run() *cobra.Command {
	var loop int
	start := a.verb("start PROJECT AGENT", "Record that an agent has begun a run", examples("lubdub run start reports hal --loop 2"),
		func(ctx context.Context, args []string) error {
			return a.printRun(a.newAgent(args[1], claimFlags{}).StartRun(ctx, args[0], loop))
		})
	start.Flags().IntVar(&loop, "loop", 0, "the orchestrator's loop `number`")

	var status string
	complete := a.verb("complete PROJECT AGENT", "End an agent's latest run; one past its timeout stays frozen", examples("lubdub run complete reports hal"),
		func(ctx context.Context, args []string) error {
			return a.printRun(a.newAgent(args[1], claimFlags{}).CompleteRun(ctx, args[0], fleet.TaskStatus(status)))
		})
	complete.Flags().StringVar(&status, "status", "completed", "completed, failed or cancelled")

	listing := func(verb, short, ifEmpty string, list func(*failover.Operator, context.Context, string) ([]fleet.Run, error)) *cobra.Command {
		return a.verb(verb+" PROJECT", short, examples("lubdub run "+verb+" reports"), func(ctx context.Context, args []string) error {
			runs, err := list(a.operator, ctx, args[0])
			if err != nil {
				return err
			}
			return a.print(runs, runTable(ifEmpty, runs...))
		})
	}
	return noun("run", "Record and watch an orchestrator's direct runs", start, complete,
		listing("list", "List a project's runs", "no runs", (*failover.Operator).Runs),
		listing("frozen", "List the runs that are past their timeout", "no frozen runs", (*failover.Operator).FrozenRuns),
		listing("reset", "Reset the runs that are past their timeout", "no frozen runs", (*failover.Operator).ResetRuns))
}

func (a *app) printRun(run fleet.Run, err error) error {
	if err != nil {
		return err
	}
	return a.print(run, runTable("", run))
}

func runTable(ifEmpty string, runs ...fleet.Run) string {
	return render.Table(runs, ifEmpty, []string{"AGENT", "LOOP", "STATUS", "STARTED", "ELAPSED", "TIMEOUT"}, func(r fleet.Run) []any {
		var timeout *float64
		if r.TimeoutSeconds > 0 {
			timeout = &r.TimeoutSeconds
		}
		return []any{r.Agent, r.Loop, r.Status, r.StartedAt, &r.ElapsedSeconds, timeout}
	})
}
