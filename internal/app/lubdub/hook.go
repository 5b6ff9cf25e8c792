package lubdub

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/lubdub/work"
	"github.com/lubdub-go/lubdub/internal/config/textfile"
	"github.com/lubdub-go/lubdub/internal/host/stream"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

func (a *app) hook() *cobra.Command {
	return noun("hook", "Report what an interactive session does, from its hooks", &cobra.Command{
		Use: "claude", Short: "Report one event of Claude Code's, which is read from stdin", Args: cobra.NoArgs,
		Example: examples("lubdub hook claude < event.json"),
		Long: `Report one event of Claude Code's, which is read from stdin.

The plugin in integrations/claude-code calls this. It reports to the sidecar that
the session runs under, for LUBDUB_AGENT or else the sidecar's first agent. It
passes a nudge on, and tells the session to stop a turn that has been aborted.
Inside a command of "lubdub work" it reports nothing, since the stream does. It
always exits 0, and does nothing without a sidecar.`,
		Run: func(cmd *cobra.Command, _ []string) {
			if err := a.reportHook(cmd.Context()); err != nil {
				cli.PrintError(a.stderr, program, err) // any other status than 0 could block the session's action
			}
		},
	})
}

func (a *app) reportHook(ctx context.Context) error {
	const (
		maxEvent = 64 << 20
		patience = 2 * time.Second // for a sidecar that is frozen
	)
	path, inWorker := cli.Getenv(socket.Variable), cli.Getenv("LUBDUB_TASK_ID") != ""
	if path == "" || inWorker && cli.Getenv(work.ProgramVariable) == "" {
		return nil
	}
	event, err := textfile.ReadAll(a.stdin, maxEvent)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client := agentapi.NewClient(path)
	defer client.Close()

	var answer stream.HookAnswer
	switch hook := stream.ReadHook(event); {
	case !inWorker:
		answer, err = tellSidecar(ctx, client, hook)
	case hook.Name == "PostToolBatch":
		err = client.Call(ctx, http.MethodPost, work.HookRoute, hook.Brief(), &answer)
	}
	if answer == nil {
		return err
	}
	return cmp.Or(cli.PrintJSON(a.stdout, answer), err)
}

func tellSidecar(ctx context.Context, sidecar agentapi.Client, hook stream.Hook) (stream.HookAnswer, error) {
	reports := hook.Reports()
	if len(reports) == 0 {
		return nil, nil
	}
	first, _, _ := strings.Cut(cli.Getenv("LUBDUB_INSTANCE_AGENTS"), ",")
	agent := cmp.Or(cli.Getenv("LUBDUB_AGENT"), first)
	session, _ := strconv.Atoi(cli.Getenv("CLAUDE_PID"))
	for i := range reports {
		reports[i].Agent, reports[i].PID = agent, max(session, 0)
	}
	reply, err := sidecar.Report(ctx, activity.Batch{Reports: reports})
	for _, abort := range reply.Abort {
		if abort.Turn == hook.Turn() || abort.Turn == hook.Session { // a sub-agent stops with its session's turn
			end := activity.Report{Agent: agent, Turn: hook.Turn(), Event: activity.EventEnd, Outcome: activity.OutcomeAborted}
			_, err = sidecar.Report(ctx, activity.Batch{Reports: []activity.Report{end}}) // no hook follows a stop
			return hook.Stop(abort.Reason), err
		}
	}
	for _, nudge := range reply.Nudge {
		if nudge.Turn == hook.Turn() {
			return hook.Nudge(nudge.Text), nil
		}
	}
	return nil, err
}
