package policy

import "github.com/lubdub-go/lubdub/internal/base/limits"

// The keys that code outside the tables below has to name.
const (
	PolicyKey = "policy"
	AgentsKey = "agents"

	timeoutKey = "timeout_seconds"
)

// Setting ties one key of the fleet file to the field that holds it. It has
// either Get and Set, or Nested.
type Setting struct {
	Key string
	// Get returns a string, a json.Number, a bool or a []string; nil if not set.
	Get func() any
	// Set takes any value but null, as encoding/json decodes it with UseNumber.
	Set    func(value any) error
	Nested []Setting
	// Add is for a section whose keys are users' own names. It returns the setting of a new one.
	Add func(key string) (Setting, error)
	// Done, if there is one, has to be called once the Nested settings are set.
	Done func() error
}

// Settings lists the keys of the policy section, bound to p.
func (p *Policy) Settings() []Setting {
	return append([]Setting{
		interval("beat_interval", &p.BeatInterval),
		interval("infra_threshold", &p.InfraThreshold),
		interval("functional_threshold", &p.FunctionalThreshold),
		count("breaker_failures", &p.BreakerFailures),
		interval("breaker_pause", &p.BreakerPause),
		interval("stuck_warn", &p.StuckWarn),
		interval("stuck_dead", &p.StuckDead),
		interval("step_warn", &p.StepWarn),
		interval("step_release", &p.StepRelease),
		interval("failback_after", &p.FailbackAfter),
		count("max_attempts", &p.MaxAttempts),
		count("degraded_alert", &p.DegradedAlert),
		interval("mass_failure_hold", &p.MassFailureHold),
		interval("queue_stalled", &p.QueueStalled),
		interval("retention", &p.Retention),
		choice("failback", &p.ManualFailback, "auto", "manual"),
		choice("reset_frozen", &p.AutoResetFrozen, "manual", "auto"),
		flag("reassign_on_failover", &p.ReassignOnFailover),
		budget("budget", &p.Budget),
		prices("prices", &p.Prices),
		amount("spend_warn", &p.SpendWarn),
	}, p.settings()...)
}

// Settings lists the keys of one agent, bound to a.
func (a *Agent) Settings() []Setting {
	return append([]Setting{
		names("standby", &a.Standby, limits.AgentName),
		names("keywords", &a.Keywords, keyword),
		omitFalse(flag("on_demand", &a.OnDemand)),
		onUnless("pool", &a.SkipsPool),
		seconds(timeoutKey, &a.Timeout),
		interval("expect", &a.Expect),
		interval("success_every", &a.SuccessEvery),
		interval("infra_threshold", &a.InfraThreshold),
		interval("functional_threshold", &a.FunctionalThreshold),
		optionalCount("min_instances", &a.MinInstances),
		budget("budget", &a.Budget),
		pools("models", &a.Models),
		note("role", &a.Role),
		notes("dependencies", &a.Dependencies),
		notes("produces", &a.Produces),
		notes("unlocks", &a.Unlocks),
	}, a.settings()...)
}

func (l *TurnLimits) settings() []Setting {
	return []Setting{
		interval("model_expect", &l.ModelExpect),
		interval("tool_expect", &l.ToolExpect),
		countOrNever("loop_nudge", &l.LoopNudge),
		countOrNever("loop_warn", &l.LoopWarn),
		countOrNever("loop_abort", &l.LoopAbort),
		interval("loop_poll", &l.LoopPoll),
	}
}

func keyword(word string) error   { return limits.Name("keyword", word) }
func modelName(name string) error { return limits.Name("model name", name) }
