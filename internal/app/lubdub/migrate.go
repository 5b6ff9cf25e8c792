package lubdub

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/app/lubdub/adoption"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
)

func (a *app) migrate() *cobra.Command {
	options := adoption.Options{Progress: a.migrationProgress()}
	command := a.verb("migrate", "Tidy a graph that other programs wrote; optional, and safe to repeat",
		examples("lubdub migrate --dry-run", "lubdub migrate"),
		func(ctx context.Context, _ []string) error {
			if storeenv.ThroughMonitor(a.db) {
				return errNeedsStore(a.db)
			}
			report, err := adoption.Migrate(ctx, a.db, options)
			if err == nil {
				return a.print(report, migrationText(report))
			}
			if ctx.Err() != nil {
				err = errs.Errorf("the migration was interrupted; what it has done stays done").
					WithHint("Run `lubdub migrate` again to finish.")
			}
			return cmp.Or(a.print(struct {
				adoption.Report
				Error string `json:"error"`
			}{report, errs.Text(err)}, ""), err)
		})
	command.Long = `Folds AgentHeartbeat nodes into Agent, merges Agent nodes of one name, makes timestamps zoned
DateTimes, adopts waiting tasks and restores missing indexes. It loses no property, and can run
beside live agents. On the embedded store it only adopts, and restores indexes.`
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "say what would change, and write nothing")
	command.Flags().BoolVar(&options.KeepLegacy, "keep-legacy", false,
		"leave AgentHeartbeat nodes, for an older monitor that still runs")
	return command
}

// migrationProgress says nothing on a small graph.
func (a *app) migrationProgress() func(what string, done int) {
	const every = 2000
	shown := map[string]int{}
	return func(what string, done int) {
		if done-shown[what] >= every {
			shown[what] = done
			_, _ = io.WriteString(a.stderr, render.Linef("%s: %d %s so far", program, done, what))
		}
	}
}

func migrationText(r adoption.Report) string {
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(render.Linef(format, args...)) }
	tense := func(past, verb string) string {
		if r.DryRun {
			return "would " + verb
		}
		return past
	}
	line("%s %s into Agent", tense("folded", "fold"), human.Count(r.HeartbeatsFolded, "AgentHeartbeat node"))
	line("%s %s", tense("merged", "merge"), human.Count(r.DuplicatesMerged, "duplicate Agent node"))
	line("%s %s", tense("normalised", "normalise"), human.Count(r.StampsNormalised, "timestamp"))
	line("%s %s", tense("adopted", "adopt"), human.Count(r.TasksAdopted, "waiting task"))
	list := func(heading string, notes []adoption.Note) {
		for _, note := range notes {
			line("%s: %s: %s", heading, note.Subject, note.Detail)
		}
	}
	list(tense("kept", "keep"), r.Kept)
	list(tense("left", "leave"), r.Left)
	if more := r.LeftCount - len(r.Left); more > 0 {
		line("%s: %d more", tense("left", "leave"), more)
	}
	list("warning", r.Warnings)
	return text.String()
}
