// Package policy holds the thresholds and per-agent settings that are stored
// with a fleet, so that every process judges alike.
package policy

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/spend"
)

// Policy is a whole fleet file with its defaults filled in. Treat it as read-only.
type Policy struct {
	BeatInterval        time.Duration
	InfraThreshold      time.Duration
	FunctionalThreshold time.Duration
	BreakerFailures     int
	BreakerPause        time.Duration
	StuckWarn           time.Duration
	StuckDead           time.Duration
	StepWarn            time.Duration
	StepRelease         time.Duration
	FailbackAfter       time.Duration
	MaxAttempts         int
	DegradedAlert       int
	MassFailureHold     time.Duration
	QueueStalled        time.Duration
	Retention           time.Duration
	ManualFailback      bool
	AutoResetFrozen     bool
	ReassignOnFailover  bool
	Budget              spend.Budget // read it through Limits and FleetLimits
	Prices              spend.Prices
	SpendWarn           spend.Amount // by one agent in an hour, where no budget applies
	TurnLimits

	// Agents has only what the file says. Rules read Agent, which fills in the rest.
	Agents map[string]Agent
}

// Agent is one agent's settings.
type Agent struct {
	Standby             []string // nil is the default; empty is none
	Keywords            []string // the same
	OnDemand            bool
	SkipsPool           bool
	Timeout             time.Duration
	Expect              time.Duration
	SuccessEvery        time.Duration // 0 asks for none
	InfraThreshold      time.Duration
	FunctionalThreshold time.Duration
	Models              map[string][]string // by tier
	MinInstances        *int                // nil is 1
	Budget              spend.Budget
	TurnLimits

	// An orchestrator's own notes: kept and shown, never acted on.
	Role         string
	Dependencies []string
	Produces     []string
	Unlocks      []string
}

// TurnLimits are the policy's limits on turns, each of which an agent may override.
type TurnLimits struct {
	ModelExpect, ToolExpect time.Duration
	LoopNudge               int // calls that brought little, or Never
	LoopWarn, LoopAbort     int // repeats, or Never
	LoopPoll                time.Duration
}

// Never is a count of repeats that no turn reaches.
const Never = math.MaxInt32

// The agents with a part to play when the fleet file gives them none.
const (
	MainAgent = "main" // gets the tasks that nothing else routes
	OpsAgent  = "ops"  // stands by for main, and is told of broken checks
)

// DefaultAgents is the roster of a sidecar that is given none.
func DefaultAgents() []string {
	return []string{MainAgent, "researcher", "writer", "developer", "analyst", OpsAgent}
}

// Tiers lists the names of an agent's model pools.
func Tiers() []string { return []string{"simple", "medium", "complex", "review"} }

// Default is the policy of a fleet that has stored none.
func Default() *Policy {
	return &Policy{
		BeatInterval:        30 * time.Second,
		InfraThreshold:      120 * time.Second,
		FunctionalThreshold: 90 * time.Second,
		BreakerFailures:     3,
		BreakerPause:        60 * time.Second,
		StuckWarn:           5 * time.Minute,
		StuckDead:           15 * time.Minute,
		StepWarn:            time.Hour,
		StepRelease:         2 * time.Hour,
		FailbackAfter:       90 * time.Second,
		MaxAttempts:         3,
		DegradedAlert:       3,
		MassFailureHold:     5 * time.Minute,
		QueueStalled:        15 * time.Minute,
		Retention:           720 * time.Hour,
		SpendWarn:           spend.Amount{Money: 50 * spend.Dollar},
		TurnLimits: TurnLimits{
			ModelExpect: 3 * time.Minute, ToolExpect: 30 * time.Minute,
			LoopNudge: 6, LoopWarn: 10, LoopAbort: 30, LoopPoll: 10 * time.Second,
		},
	}
}

// Agent returns the settings in force for any agent, named in the file or not.
func (p *Policy) Agent(name string) Agent {
	agent := p.Agents[name]
	agent.InfraThreshold = cmp.Or(agent.InfraThreshold, p.InfraThreshold)
	agent.FunctionalThreshold = cmp.Or(agent.FunctionalThreshold, p.FunctionalThreshold)
	agent.ModelExpect, agent.ToolExpect = cmp.Or(agent.ModelExpect, p.ModelExpect), cmp.Or(agent.ToolExpect, p.ToolExpect)
	agent.LoopWarn, agent.LoopAbort = cmp.Or(agent.LoopWarn, p.LoopWarn), cmp.Or(agent.LoopAbort, p.LoopAbort)
	agent.LoopNudge, agent.LoopPoll = cmp.Or(agent.LoopNudge, p.LoopNudge), cmp.Or(agent.LoopPoll, p.LoopPoll)
	if agent.Standby == nil && name == MainAgent {
		agent.Standby = []string{OpsAgent}
	}
	if agent.Keywords == nil {
		agent.Keywords = slices.Clone(defaultKeywords[name])
	}
	return agent
}

// Grace is how long clocks convict nobody after a blind gap: time for a breaker
// to pause, miss once more, pause again and beat.
func (p *Policy) Grace() time.Duration { return 2*p.BreakerPause + p.BeatInterval }

// Patience is how long a call may wait behind a crowd, without its agent looking late.
func (p *Policy) Patience() time.Duration { return min(p.InfraThreshold, p.FunctionalThreshold) / 2 }

// InstancesWanted returns how many well instances the agent should have.
func (a Agent) InstancesWanted() int {
	if a.MinInstances == nil {
		return 1
	}
	return *a.MinInstances
}

// AllModels lists the models of every tier, sorted, each once.
func (a Agent) AllModels() []string {
	if len(a.Models) == 0 {
		return nil
	}
	models := slices.Concat(slices.Collect(maps.Values(a.Models))...)
	slices.Sort(models)
	return slices.Compact(models)
}

// WithKeywords lists, sorted, the agents that may have keywords: their own, or those of their name.
func (p *Policy) WithKeywords() []string {
	names := slices.Collect(maps.Keys(defaultKeywords))
	for name, agent := range p.Agents {
		if len(agent.Keywords) > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

var defaultKeywords = map[string][]string{
	"researcher": {"research", "investigate", "find", "search", "sources", "study"},
	"writer":     {"write", "draft", "edit", "rewrite", "summarize", "summarise", "article", "blog"},
	"developer":  {"code", "implement", "fix", "bug", "debug", "refactor", "develop"},
	"analyst":    {"analyze", "analyse", "analysis", "metrics", "statistics", "forecast", "trend"},
	OpsAgent:     {"deploy", "restart", "monitor", "incident", "outage", "backup", "infrastructure"},
}
