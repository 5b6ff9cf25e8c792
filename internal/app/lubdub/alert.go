package lubdub

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/monitor/webhook"
)

// receiverFlags defines the flags that say where alerts go, and how they look.
func receiverFlags(flags *pflag.FlagSet, o *webhook.Options) {
	flags.StringArrayVar(&o.URLs, "webhook", nil,
		"send alerts to this `URL`, signed if LUBDUB_WEBHOOK_SECRET is set; repeatable (or LUBDUB_WEBHOOK)")
	flags.StringVar((*string)(&o.Format), "webhook-format", "",
		"the `form` of an alert, if not the one that its URL calls for: "+webhook.Formats()+" (or LUBDUB_WEBHOOK_FORMAT)")
	flags.StringVar(&o.PublicURL, "public-url", "", "link alerts to the dashboard at this `URL` (or LUBDUB_PUBLIC_URL)")
}

func alertFlags(flags *pflag.FlagSet, o *webhook.Options) {
	receiverFlags(flags, o)
	flags.StringVar((*string)(&o.Severity), "webhook-severity", "",
		"the least `severity` to send: info, warning (the default) or critical (or LUBDUB_WEBHOOK_SEVERITY)")
	flags.StringVar(&o.Ping, "ping", "", "call this `URL` after successful passes, for a dead-man's switch (or LUBDUB_PING)")
}

func (a *app) alert() *cobra.Command {
	var options webhook.Options
	test := a.verb("test", "Send one message to each receiver; exit 1 if any refuses",
		examples("lubdub alert test", "lubdub alert test --webhook https://ntfy.sh/my-topic"),
		func(ctx context.Context, _ []string) error {
			if options = options.WithEnv(cli.Getenv); len(options.URLs) == 0 {
				return errs.Invalidf("there is no receiver to try").WithHint("Set LUBDUB_WEBHOOK, or give --webhook.")
			}
			sender, err := webhook.New(a.db, options)
			if err != nil {
				return err
			}
			trials, text, refused := sender.Test(ctx), "", 0
			for _, trial := range trials {
				outcome := "delivered"
				if trial.Error != "" {
					outcome, refused = strings.ReplaceAll(trial.Error, "\n", ". "), refused+1
				}
				text += render.Linef("%s (%s): %s", trial.Receiver, trial.Format, outcome)
			}
			if err := a.print(trials, text); err != nil || refused == 0 {
				return err
			}
			return fmt.Errorf("%s did not take the message", human.Count(refused, "receiver"))
		})
	receiverFlags(test.Flags(), &options)
	return noun("alert", "Try the receivers of alerts", test)
}
