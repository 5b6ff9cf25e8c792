package lubdub

import (
	"net"
	"time"

	"github.com/spf13/pflag"

	"github.com/lubdub-go/lubdub/internal/api"
	"github.com/lubdub-go/lubdub/internal/app/cli"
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
