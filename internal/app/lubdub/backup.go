package lubdub

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/internal/monitor/webhook"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (a *app) backup() *cobra.Command {
	var force bool
	command := a.archiveVerb("backup FILE", "Copy the embedded store to a file, while the fleet runs",
		examples("lubdub backup /var/backups/fleet.db", "lubdub backup --force /var/backups/fleet.db"),
		func(ctx context.Context, archive driver.Archive, file string) error {
			err := archive.Backup(ctx, file, force)
			if errors.Is(err, fs.ErrExist) {
				return errs.Invalidf("%w", err).WithHint("Name another file, or add --force to replace it.")
			}
			if err != nil {
				return err
			}
			return a.say(object{"backup": file}, "backed up %s to %s", a.db, file)
		})
	command.Long = `Copies one moment of the embedded store, with all that a crash left in its journal, and checks
the copy. Other programs go on meanwhile. The file appears whole or not at all, for its owner alone.`
	command.Flags().BoolVar(&force, "force", false, "replace the file if it exists")
	return command
}

func (a *app) restore() *cobra.Command {
	command := a.archiveVerb("restore FILE", "Put a backup in the embedded store's place, while the fleet runs",
		examples("lubdub restore /var/backups/fleet.db"),
		func(ctx context.Context, archive driver.Archive, file string) error {
			var released int
			kept, err := archive.Restore(ctx, file, func(draft driver.Store) (err error) {
				backup := storeio.From(storeio.Wrap(draft))
				if err = webhook.CarryOver(ctx, storeio.From(a.db), backup); err == nil {
					released, err = backup.Fence(ctx)
				}
				return err
			})
			if err != nil {
				return err
			}
			text := render.Linef("restored %s from %s", a.db, file)
			if released > 0 {
				text += render.Linef("put %s that the backup had in progress back in the queue", human.Count(released, "task"))
			}
			if kept != "" {
				text += render.Linef("kept what the store held before in %s", kept)
			}
			return a.print(object{"backup": file, "released": released, "kept": kept}, text)
		})
	command.Long = `Checks a backup, and makes it the content of the embedded store, all at once. That store may be in
use, damaged or missing; what it held is kept in a file beside it. Every claim is lost, and
tasks that were finished after the backup run again. Tokens leap, so that none is given out twice.
Event numbers go back, so restart whatever follows them.`
	return command
}

// archiveVerb is a verb that takes one file, and needs the embedded store.
func (a *app) archiveVerb(use, short, example string, act func(context.Context, driver.Archive, string) error) *cobra.Command {
	return a.verb(use, short, example, func(ctx context.Context, args []string) error {
		archive, ok := storeio.Backend(a.db).(driver.Archive)
		switch {
		case storeenv.ThroughMonitor(a.db):
			return errNeedsStore(a.db)
		case !ok:
			return errs.Invalidf("this is for the embedded store, and the store is %s", a.db).
				WithHint("Use `neo4j-admin database dump` and `load`, or name a file with --db.")
		}
		file, err := filepath.Abs(args[0])
		if err != nil {
			return err
		}
		return act(ctx, archive, file)
	})
}

// errNeedsStore refuses a verb that cannot go through a monitor.
func errNeedsStore(db *fleet.DB) error {
	return errs.Invalidf("this needs the store itself, and not %s", db).WithHint("Run it beside that monitor, with its settings.")
}
