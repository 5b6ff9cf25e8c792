package lubdub

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/app/cli"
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
the session runs under, for LUBDUB_AGENT or else the sidecar's first agent, and
tells the session to stop a turn that has been aborted. It always exits 0, and
does nothing without a sidecar or inside a command of "lubdub work".`,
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
		patience = time.Second // for a sidecar that is frozen
	)
	path := cli.Getenv(socket.Variable)
	if path == "" || cli.Getenv("LUBDUB_TASK_ID") != "" { // a worker watches its command by itself
		return nil
	}
	event, err := textfile.ReadAll(a.stdin, maxEvent)
	if err != nil {
		return err
	}
	reports := stream.ClaudeHook(event)
	if len(reports) == 0 {
		return nil
	}
	first, _, _ := strings.Cut(cli.Getenv("LUBDUB_INSTANCE_AGENTS"), ",")
	agent := cmp.Or(cli.Getenv("LUBDUB_AGENT"), first)
	session, _ := strconv.Atoi(cli.Getenv("CLAUDE_PID"))
	for i := range reports {
		reports[i].Agent, reports[i].PID = agent, max(session, 0)
	}

	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	sidecar := agentapi.NewClient(path)
	defer sidecar.Close()
	reply, err := sidecar.Report(ctx, activity.Batch{Reports: reports})
	i := slices.IndexFunc(reply.Abort, func(abort activity.Abort) bool { return abort.Turn == reports[0].Turn })
	if i < 0 {
		return err
	}
	stop := object{"continue": false, "stopReason": "lubdub stopped this turn: " + reply.Abort[i].Reason}
	if err := cli.PrintJSON(a.stdout, stop); err != nil {
		return err
	}
	end := activity.Report{Agent: agent, Turn: reports[0].Turn, Event: activity.EventEnd, Outcome: activity.OutcomeAborted}
	_, err = sidecar.Report(ctx, activity.Batch{Reports: []activity.Report{end}}) // no hook follows a stop
	return err
}
