package lubdub

import (
	"cmp"
	"context"
	"net"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/lubdub-go/lubdub/internal/api"
	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/monitor/webhook"
	"github.com/lubdub-go/lubdub/pkg/failover"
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

func (a *app) newServer(db *fleet.DB, f servingFlags, interval time.Duration) (*api.Server, error) {
	return api.New(db, api.Options{
		Token: cli.Getenv("LUBDUB_TOKEN"), ReadToken: cli.Getenv("LUBDUB_READ_TOKEN"),
		AllowHosts: f.allowHosts, Interval: interval, Logger: a.log,
	})
}

func urlOf(listener net.Listener) string { return "http://" + listener.Addr().String() }

// outlets are the ways by which a monitor's findings leave the process.
type outlets struct {
	server *api.Server // nil without --listen
	sender *webhook.Sender
}

func (a *app) newOutlets(f monitorFlags) (o outlets, err error) {
	sending := f.alerts.WithEnv(cli.Getenv)
	sending.Interval, sending.Logger = f.interval, a.log
	if f.serving.listen != "" {
		if o.server, err = a.newServer(a.db, f.serving, f.interval); err != nil {
			return o, err
		}
		sending.AfterSend = o.server.NoteDelivery
	}
	o.sender, err = webhook.New(a.db, sending)
	return o, err
}

func (o outlets) notePass(report failover.PassReport, err error) {
	o.sender.NotePass(err)
	if o.server != nil {
		o.server.NotePass(report, err)
	}
}

// keepMonitoring runs the passes, and the outlets beside them. If the passes or the server fail, all of it stops.
func (a *app) keepMonitoring(ctx context.Context, monitor *failover.Monitor, o outlets, f servingFlags) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var beside sync.WaitGroup
	var serveErr error
	started := []any{"store", a.db.String()}
	if o.server != nil {
		listener, err := o.server.Listen(f.listen)
		if err != nil {
			return err
		}
		started = append(started, "url", urlOf(listener))
		beside.Go(func() {
			defer stop()
			serveErr = o.server.Serve(ctx, listener)
		})
	}
	a.log.Info("monitor started", started...)
	beside.Go(func() { o.sender.Run(ctx) })
	beside.Go(func() { a.keepTallies(ctx) })
	err := monitor.Run(ctx)
	stop()
	beside.Wait()
	return cmp.Or(err, serveErr)
}
