package lubdub

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (a *app) run() *cobra.Command {
	frozen := a.verb("frozen PROJECT", "List the runs that are past their timeout", examples("lubdub run frozen reports"),
		func(ctx context.Context, args []string) error {
			return a.printFrozen(a.operator.FrozenRuns(ctx, args[0]))
		})
	return noun("run", "Record and watch an orchestrator's direct runs",
		a.runStart(), a.runComplete(), a.runList(), frozen, a.runReset())
}

func (a *app) runStart() *cobra.Command {
	var loop int
	var id string
	command := a.agentVerb("start PROJECT AGENT", "Record that an agent has begun a run; a repeat changes nothing",
		examples("lubdub run start reports hal --loop 2", "lubdub run start reports hal --id nightly-7"),
		func(ctx context.Context, args []string) error {
			return a.printRun(a.agents.StartRun(ctx, args[0], agentapi.StartRunRequest{Agent: args[1], Loop: loop, ID: id}))
		})
	command.Flags().IntVar(&loop, "loop", 0, "the orchestrator's loop `number`")
	command.Flags().StringVar(&id, "id", "", "the run's `id`; without one, a start of a loop that is still running is a repeat")
	return command
}

func (a *app) runComplete() *cobra.Command {
	var status fleet.TaskStatus
	var id string
	command := a.agentVerb("complete PROJECT AGENT", "End a run; one past its timeout stays frozen",
		examples("lubdub run complete reports hal", "lubdub run complete reports hal --id nightly-7 --status failed"),
		func(ctx context.Context, args []string) error {
			request := agentapi.CompleteRunRequest{Agent: args[1], Status: status, ID: id}
			return a.printRun(a.agents.CompleteRun(ctx, args[0], request))
		})
	command.Flags().StringVar((*string)(&status), "status", "completed", "completed, failed or cancelled")
	command.Flags().StringVar(&id, "id", "", "the run's `id`; the default is the agent's latest unfinished run")
	return command
}

func (a *app) runList() *cobra.Command {
	var filter views.TaskFilter
	var cursor string
	command := a.verb("list [PROJECT]", "List the runs of a project, or of all",
		examples("lubdub run list reports", "lubdub run list --status failed"), func(ctx context.Context, args []string) error {
			if len(args) == 1 {
				filter.Project = args[0]
			}
			page, err := a.views().Runs(ctx, filter, cursor)
			if err != nil {
				return err
			}
			a.warnIfCut(len(page.Items), page.Next, "run")
			return a.print(page.Items, runTable("no runs", page.Items...))
		})
	command.Flags().StringVar(&filter.ClaimedBy, "agent", "", "only the runs of this `agent`")
	command.Flags().StringVar((*string)(&filter.Status), "status", "",
		"only runs with this `status`: in_progress, completed, failed, cancelled, timeout or reset_after_timeout")
	pageFlags(command, &filter.Limit, 10*defaultLimit, &cursor)
	return command
}

func (a *app) runReset() *cobra.Command {
	var id string
	command := a.verb("reset [PROJECT]", "Reset a project's runs that are past their timeout, or one of them",
		examples("lubdub run reset reports", "lubdub run reset --id nightly-7"), func(ctx context.Context, args []string) error {
			switch {
			case (id != "") == (len(args) == 1):
				return cli.Usagef("lubdub run reset", "give either a project, or one run's --id")
			case id != "":
				return a.printRun(a.operator.ResetRun(ctx, id))
			}
			return a.printFrozen(a.operator.ResetRuns(ctx, args[0]))
		})
	command.Flags().StringVar(&id, "id", "", "only the run with this `id`")
	return command
}

func (a *app) printFrozen(runs []fleet.Run, err error) error {
	if err != nil {
		return err
	}
	return a.print(runs, runTable("no frozen runs", runs...))
}

func (a *app) printRun(run fleet.Run, err error) error {
	if err != nil {
		return err
	}
	return a.print(run, runTable("", run))
}

func runTable(ifEmpty string, runs ...fleet.Run) string {
	header := []string{"AGENT", "LOOP", "STATUS", "STARTED", "ELAPSED", "TIMEOUT", "PROJECT", "ID"}
	return render.Table(runs, ifEmpty, header, func(r fleet.Run) []any {
		var timeout *float64
		if r.TimeoutSeconds > 0 {
			timeout = &r.TimeoutSeconds
		}
		status := string(r.Status)
		if r.LateStatus != "" {
			status += ", " + string(r.LateStatus) + " late"
		}
		return []any{r.Agent, r.Loop, status, r.StartedAt, &r.ElapsedSeconds, timeout, r.Project, r.ID}
	})
}
