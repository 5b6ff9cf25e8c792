package socket

import (
	"slices"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
)

// Binding says whom a socket serves.
type Binding struct {
	Instance string   `json:"instance"`
	Agents   []string `json:"agents"` // sorted
	Store    string   `json:"store"`  // its name for people
}

// Has reports whether an agent is among them.
func (b Binding) Has(agent string) bool {
	_, found := slices.BinarySearch(b.Agents, agent)
	return found
}

// Check refuses an agent that is not among them.
func (b Binding) Check(agent string) error {
	if b.Has(agent) {
		return nil
	}
	const maxNamed = 10
	return errs.New(apierror.ErrNotServed, "this sidecar does not beat for the agent %.200q", agent).
		WithHint("Add it to the sidecar's agents, which include %s.", human.Join(b.Agents[:min(len(b.Agents), maxNamed)]))
}
