package lubdub

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) turn() *cobra.Command {
	var instance string
	abort := a.verb("abort AGENT TURN", "Tell an open turn to end; `lubdub status --json` has the ids",
		examples("lubdub turn abort writer 4f2a9c"),
		func(ctx context.Context, args []string) error {
			if err := a.operator.AbortTurnOn(ctx, instance, args[0], args[1]); err != nil {
				return err
			}
			return a.say(object{"agent": args[0], "turn": args[1]}, "turn %s of %s is told to end", args[1], args[0])
		})
	abort.Flags().StringVar(&instance, "instance", "", "the `ID` of its instance, if several have a turn of that id")
	return noun("turn", "Abort a turn", abort)
}
