package lubdub

import (
	"net"
	"time"

	"github.com/spf13/pflag"

	"github.com/lubdub-go/lubdub/internal/api"
	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/monitor/webhook"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

type servingFlags struct {
	listen     string
	allowHosts []string
}

func (f *servingFlags) define(flags *pflag.FlagSet) {
	flags.StringVar(&f.listen, "listen", "",
		"serve the dashboard, the API and the metrics on this `address`; any but loopback needs LUBDUB_TOKEN")
	flags.StringSliceVar(&f.allowHosts, "allow-host", nil, "with no token, also answer to this host `name`; repeatable")
}

func alertFlags(flags *pflag.FlagSet, o *webhook.Options) {
	flags.StringArrayVar(&o.URLs, "webhook", nil,
		"send alerts to this `URL`, signed if LUBDUB_WEBHOOK_SECRET is set; repeatable (or LUBDUB_WEBHOOK)")
	flags.StringVar((*string)(&o.Format), "webhook-format", "",
		"the `form` of an alert: json (the default) or slack (or LUBDUB_WEBHOOK_FORMAT)")
	flags.StringVar((*string)(&o.Severity), "webhook-severity", "",
		"the least `severity` to send: info, warning (the default) or critical (or LUBDUB_WEBHOOK_SEVERITY)")
	flags.StringVar(&o.PublicURL, "public-url", "", "link alerts to the dashboard at this `URL` (or LUBDUB_PUBLIC_URL)")
	flags.StringVar(&o.Ping, "ping", "", "call this `URL` after successful passes, for a dead-man's switch (or LUBDUB_PING)")
}

// listen opens the address of --listen, for a server on db.
func (a *app) listen(db *fleet.DB, f servingFlags, interval time.Duration) (*api.Server, net.Listener, error) {
	server, err := api.New(db, api.Options{
		Token: cli.Getenv("LUBDUB_TOKEN"), ReadToken: cli.Getenv("LUBDUB_READ_TOKEN"),
		AllowHosts: f.allowHosts, Interval: interval, Logger: a.log,
	})
	if err != nil {
		return nil, nil, err
	}
	listener, err := server.Listen(f.listen)
	return server, listener, err
}
