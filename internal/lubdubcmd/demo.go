package lubdubcmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/cmdline"
	"github.com/lubdub-go/lubdub/internal/demo"
)

func (a *app) demo() *cobra.Command {
	var options demo.Options
	command := a.bareVerb("demo", "Watch real workers get killed and hung, and their tasks finish anyway",
		examples("lubdub demo", "NEO4J_URI=bolt://localhost:7687 NEO4J_PASSWORD=... lubdub demo --neo4j"),
		func(ctx context.Context, _ []string) error {
			if a.dbFlag != "" {
				return cmdline.Usagef("lubdub demo", "the demo makes a throwaway store of its own, so it takes no --db")
			}
			if options.Narration = a.stdout; a.json {
				options.Narration = a.stderr
			}
			result, err := demo.Run(ctx, options)
			if err != nil {
				return err
			}
			return a.print(result, "")
		})
	command.Flags().BoolVar(&options.Neo4j, "neo4j", false, "run on the Neo4j that NEO4J_* names, which must hold no fleet")
	return command
}
