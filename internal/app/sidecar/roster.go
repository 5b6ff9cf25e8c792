package sidecar

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/config/roster"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// readRoster decides where the agents come from. A sidecar that watches something starts
// whatever is wrong with OpenClaw's file, because a gateway may be waiting for it.
func (c *config) readRoster(flags *cli.Roster) (err error) {
	if c.openClawConfig = flags.OpenClawConfig(); c.openClawConfig == "" {
		c.listed, err = flags.Agents()
		return err
	}
	c.gateway, err = roster.NewLive(c.openClawConfig, cli.Getenv)
	if watching := len(c.command) > 0 || c.watchPID != 0 || c.probe != nil; watching && !c.once {
		return nil // followRoster logs it
	}
	return err
}

// agents returns those to beat for now.
func (c *config) agents() []string {
	switch {
	case c.gateway != nil:
		return c.gateway.Agents()
	case c.listed != nil:
		return c.listed
	}
	return policy.DefaultAgents()
}

// rosterIdentity stays the same while a gateway's agents come and go.
func (c *config) rosterIdentity() []string {
	if c.gateway != nil {
		return []string{"--openclaw-config", roster.Locate(c.openClawConfig, cli.Getenv)}
	}
	return slices.Sorted(slices.Values(c.agents()))
}

// rosterLabel names the agents for the log.
func (c *config) rosterLabel() string {
	const maxNamed = 50
	agents := c.agents()
	label := strings.Join(agents[:min(len(agents), maxNamed)], ",")
	if len(agents) > maxNamed {
		label += fmt.Sprintf(" and %d more", len(agents)-maxNamed)
	}
	return label
}

// followRoster keeps the agents those of the gateway, until ctx ends.
func (i *instance) followRoster(ctx context.Context) error {
	return i.gateway.Follow(ctx, i.log, i.host.Writer.Agents(), i.host.SetAgents)
}
