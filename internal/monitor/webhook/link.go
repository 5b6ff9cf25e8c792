package webhook

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// dashboard is the address at which people open the dashboard, ending in a slash. Empty is none.
type dashboard string

func newDashboard(address string) (dashboard, error) {
	if address == "" {
		return "", nil
	}
	parsed, ok := parseHTTP(address)
	if !ok || parsed.User != nil || strings.ContainsAny(address, "?#") {
		return "", errs.Invalidf("the public URL is not an http or https URL without a user, a query or a fragment").
			WithHint("Write it like https://lubdub.example.com.")
	}
	return dashboard(strings.TrimRight(parsed.String(), "/") + "/"), nil
}

// link returns the page of the task or the agent that an event is about, else the fleet's.
func (d dashboard) link(e fleet.Event) string {
	agent, task := records.AgentOrTask(e.Code, e.Subject)
	switch agent, task = cmp.Or(e.Agent, agent), cmp.Or(e.Task, task); {
	case d == "":
		return ""
	case task != "":
		return string(d) + "#/tasks/" + escape(task)
	case agent != "":
		return string(d) + "#/agents/" + escape(agent)
	}
	return string(d)
}

// escape leaves only letters, digits and -_.~, so that no chat server ends the link early.
func escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }
