package lubdub

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/config/fleetfile"
	"github.com/lubdub-go/lubdub/internal/config/textfile"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// read returns a file's bytes, or for "-" the standard input's.
func (a *app) read(path string, limit int) ([]byte, error) {
	if path == "-" {
		return textfile.ReadAll(a.stdin, limit)
	}
	return textfile.Read(path, limit)
}

func (a *app) apply() *cobra.Command {
	var dryRun bool
	command := a.verb("apply FILE", "Store a fleet file, in YAML or JSON, as the policy, and print what changes",
		examples("lubdub apply fleet.yaml", "lubdub apply fleet.yaml --dry-run", "lubdub apply - < fleet.json"),
		func(ctx context.Context, args []string) error {
			file, err := a.read(args[0], fleetfile.MaxSize)
			if err != nil {
				return err
			}
			apply := a.operator.Apply
			if dryRun {
				apply = a.operator.Preview
			}
			applied, err := apply(ctx, file)
			switch {
			case errors.Is(err, fleet.ErrInvalid):
				return fmt.Errorf("%s: %w", args[0], err)
			case err != nil:
				return err
			case !applied.Changed:
				return a.say(applied, "the policy in %s is already this one", a.db)
			case dryRun:
				return a.print(applied, changesText(applied.Changes)+"dry run: nothing was written\n")
			}
			return a.print(applied, changesText(applied.Changes)+
				render.Linef("stored the policy, with %s, in %s", human.Count(len(applied.Agents), "agent"), a.db))
		})
	command.Flags().BoolVar(&dryRun, "dry-run", false, "print what would change, and write nothing")
	return command
}

func changesText(changes []failover.PolicyChange) string {
	var text strings.Builder
	for _, change := range changes {
		switch {
		case change.From == "":
			text.WriteString(render.Linef("+ %s: %s", change.Key, change.To))
		case change.To == "":
			text.WriteString(render.Linef("- %s: %s", change.Key, change.From))
		default:
			text.WriteString(render.Linef("~ %s: %s -> %s", change.Key, change.From, change.To))
		}
	}
	return text.String()
}

func (a *app) policy() *cobra.Command {
	return a.verb("policy", "Print the policy in force, as a fleet file", examples("lubdub policy > fleet.yaml"),
		func(ctx context.Context, _ []string) error {
			document, err := a.operator.Policy(ctx)
			if err != nil {
				return err
			}
			p, err := policy.Load(document)
			if err != nil {
				return err
			}
			return a.print(document, string(fleetfile.YAML(p)))
		})
}
