package lubdub

import (
	"context"
	"sync"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/lubdub/demo"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (a *app) demo() *cobra.Command {
	var options demo.Options
	var serving servingFlags
	command := a.bareVerb("demo", "Watch real workers crash, hang, loop and overspend, and lubdub step in",
		examples("lubdub demo", "lubdub demo --listen 127.0.0.1:8000",
			"NEO4J_URI=bolt://localhost:7687 NEO4J_PASSWORD=... lubdub demo --neo4j"),
		func(ctx context.Context, _ []string) error {
			if a.store.Named() {
				return cli.Usagef("lubdub demo", "the demo makes a throwaway store of its own, so it takes no --db or --url")
			}
			if options.Narration = a.stdout; a.json {
				options.Narration = a.stderr
			}
			var served sync.WaitGroup
			defer served.Wait()
			if serving.listen != "" {
				options.Serve = a.serveDemo(serving, &served)
			}
			result, err := demo.Run(ctx, options)
			if err != nil {
				return err
			}
			return a.print(result, "")
		})
	command.Flags().BoolVar(&options.Neo4j, "neo4j", false, "run on the Neo4j that NEO4J_* names, which must hold no fleet")
	serving.define(command.Flags())
	return command
}

// serveDemo gives the demo the server that a monitor has.
func (a *app) serveDemo(
	f servingFlags, served *sync.WaitGroup,
) func(context.Context, *fleet.DB) (func(failover.PassReport, error), string, error) {
	return func(ctx context.Context, db *fleet.DB) (func(failover.PassReport, error), string, error) {
		server, listener, err := a.listen(db, f, 0)
		if err != nil {
			return nil, "", err
		}
		served.Go(func() {
			if err := server.Serve(ctx, listener); err != nil {
				a.warn("%s", err)
			}
		})
		return server.NotePass, server.Link(listener), nil
	}
}
