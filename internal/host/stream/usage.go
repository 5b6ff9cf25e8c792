package stream

import (
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// usageReport leaves out what a host would refuse the report for.
func usageReport(id, model string, usage, reprices fleet.Usage) activity.Report {
	if limits.OptionalName("model", model) != nil {
		model = ""
	}
	return activity.Report{
		Event: activity.EventResult, Call: label(id), Model: model, Usage: beyond(usage, fleet.Usage{}), Reprices: reprices,
	}
}

// beyond returns what a has more of than b. A count that cannot be true is none.
func beyond(a, b fleet.Usage) fleet.Usage {
	return fleet.Usage{
		Input: more(a.Input, b.Input), Cached: more(a.Cached, b.Cached), CacheWrite: more(a.CacheWrite, b.CacheWrite),
		Output: more(a.Output, b.Output), CostUSD: more(a.CostUSD, b.CostUSD),
	}
}

func more[T int64 | float64](a, b T) T {
	const believable = 1 << 36
	if a <= b || a-b > believable || a < 0 {
		return 0
	}
	return a - b
}

func plus(a, b fleet.Usage) fleet.Usage {
	return fleet.Usage{
		Input: a.Input + b.Input, Cached: a.Cached + b.Cached, CacheWrite: a.CacheWrite + b.CacheWrite,
		Output: a.Output + b.Output, CostUSD: a.CostUSD + b.CostUSD,
	}
}
