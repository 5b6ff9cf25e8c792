package webhook

import (
	"cmp"
	"strings"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// WithEnv returns o with what it leaves out taken from the variables, which every form of the monitor reads alike.
func (o Options) WithEnv(getenv func(string) string) Options {
	if len(o.URLs) == 0 {
		o.URLs = strings.Fields(getenv("LUBDUB_WEBHOOK"))
	}
	o.Secret = cmp.Or(o.Secret, getenv("LUBDUB_WEBHOOK_SECRET"))
	o.Format = cmp.Or(o.Format, Format(getenv("LUBDUB_WEBHOOK_FORMAT")))
	o.Severity = cmp.Or(o.Severity, fleet.Severity(getenv("LUBDUB_WEBHOOK_SEVERITY")))
	o.PublicURL = cmp.Or(o.PublicURL, getenv("LUBDUB_PUBLIC_URL"))
	o.Ping = cmp.Or(o.Ping, getenv("LUBDUB_PING"))
	return o
}
