package doctor

import (
	"slices"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	installPlugin = "add the folder integrations/openclaw of lubdub's release to plugins.load.paths in openclaw.json " +
		"(and lubdub to plugins.allow, if you have that), and start the gateway with " +
		"`heartbeat-writer --openclaw-config auto -- openclaw gateway`. docs/guides/openclaw.md has the steps."
	showWork = "Start the agent with `lubdub watch` or `heartbeat-writer --proxy`, which need no change to its code. " +
		"Or have it report its turns, claim through lubdub, call `lubdub beat`, or set last_heartbeat as it works. " +
		"Behind OpenClaw, install the plugin: " + installPlugin
)

// hangs names the agents whose hangs nothing can show. on_demand is no cure: it only makes their silence read as healthy.
func (f *facts) hangs(s *section) {
	var blind, onDemand, starting, unreported, unproxied []string
	for _, a := range f.members {
		settings, ofGateway := f.Policy.Agent(a.Name), slices.Contains(f.gateway, a.Name)
		switch {
		case a.Mode() == fleet.Paused || a.Unreadable() != nil || f.listens(a.Name) || f.resting[a.Name]:
		case slices.ContainsFunc(f.processesOf(a.Name), func(i *records.Instance) bool { return i.ProxyUnused }):
			unproxied = append(unproxied, a.Name)
		case !a.Functional.IsZero():
			if ofGateway && len(f.processesOf(a.Name)) > 0 {
				unreported = append(unreported, a.Name)
			}
		case settings.SuccessEvery > 0 && !ofGateway: // a run that hangs is a success that is missed
		case settings.OnDemand && !ofGateway:
			onDemand = append(onDemand, a.Name)
		case f.Now.Sub(records.Latest(a.UpSince, a.DeclaredAt)) <= settings.FunctionalThreshold:
			starting = append(starting, a.Name)
		default:
			blind = append(blind, a.Name)
		}
	}
	s.list(Problem, "nothing writes the functional heartbeat, so nothing can show a hang", blind, showWork)
	s.list(Advice, "on demand, with no functional heartbeat ever, so a hang outside lubdub's tasks and runs reads as healthy",
		onDemand, showWork)
	s.list(Advice, "no request for a model has come through the proxy", unproxied, activity.UnusedProxyHint)
	s.list(Advice, "just started, with no functional heartbeat yet", starting, showWork)
	s.list(Advice, "OpenClaw does not report their turns, so nothing can show a hang in a chat or a scheduled job", unreported,
		"Install the plugin: "+installPlugin)
}

// listens reports whether an agent's runtime reports its turns on a live instance.
func (f *facts) listens(agent string) bool {
	return slices.ContainsFunc(f.processesOf(agent), func(i *records.Instance) bool { return !i.ListenedAt[agent].IsZero() })
}
