package fleetfile

import (
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/config/tree"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// timing is a duration in force, with where it came from.
type timing struct {
	path  string
	value time.Duration
	node  *tree.Node // nil for a default
}

func (s section) timing(key string, value time.Duration) timing {
	return timing{s.pathOf(key), value, s.given[key]}
}

func (t timing) String() string {
	origin := "the default"
	if t.node != nil {
		origin = fmt.Sprintf("line %d", t.node.Line)
	}
	return fmt.Sprintf("%s (%s, %s)", t.path, human.Duration(t.value), origin)
}

func checkFleetTimings(p *policy.Policy, fleet section) error {
	if err := checkThresholds(p, fleet, fleet, p.InfraThreshold, p.FunctionalThreshold); err != nil {
		return err
	}
	const why = "the warning would never come"
	if err := atMost(fleet.timing("stuck_warn", p.StuckWarn), fleet.timing("stuck_dead", p.StuckDead), why); err != nil {
		return err
	}
	return atMost(fleet.timing("step_warn", p.StepWarn), fleet.timing("step_release", p.StepRelease), why)
}

// checkThresholds checks the fleet's thresholds or an agent's, where 0 is no override.
func checkThresholds(p *policy.Policy, fleet, owner section, infraLimit, functionalLimit time.Duration) error {
	beat := fleet.timing("beat_interval", p.BeatInterval)
	infra := owner.timing("infra_threshold", infraLimit)
	functional := owner.timing("functional_threshold", functionalLimit)
	for _, threshold := range []timing{infra, functional} {
		if threshold.value != 0 && beat.value >= threshold.value {
			return contradiction(beat, "be below", threshold, "a healthy agent would fail between two beats")
		}
	}
	return atMost(functional, fleet.timing("stuck_dead", p.StuckDead), "an agent would be dead before it is stuck")
}

func atMost(short, long timing, why string) error {
	if short.value > long.value {
		return contradiction(short, "not exceed", long, why)
	}
	return nil
}

// contradiction blames the later line. The defaults agree, so there is at least one.
func contradiction(short timing, rule string, long timing, why string) error {
	blamed := short.node
	if blamed == nil || long.node != nil && long.node.Line > blamed.Line {
		blamed = long.node
	}
	return blamed.Errorf("%s must %s %s, or %s; change one of them", short, rule, long, why)
}
