package spend

import (
	"regexp"
	"strings"
)

// Usage is a fleet.Usage. That package depends on the policy, and so on this one.
type Usage struct {
	Input, Cached, CacheWrite, Output int64
	CostUSD                           float64
}

// Price is in dollars for a million tokens of each kind.
type Price struct{ Input, Cached, CacheWrite, Output float64 }

// unpricedRate is what a model with no price counts as against a budget. Few models cost more.
var unpricedRate = Price{Input: 15, Cached: 1.5, CacheWrite: 18.75, Output: 75}

func (p Price) of(u Usage) Money {
	const million = 1e6
	return Dollars((float64(u.Input)*p.Input + float64(u.Cached)*p.Cached +
		float64(u.CacheWrite)*p.CacheWrite + float64(u.Output)*p.Output) / million)
}

// Prices has a price for each model, by its name in lower case.
type Prices map[string]Price

// versionSuffix is what vendors add to the name of a model's snapshot.
var versionSuffix = regexp.MustCompile(`([-@](\d{8}|\d{4}-\d\d-\d\d|latest))?(-v\d+:\d+)?(\[\w+\])?$`)

// ShortName returns a model's name without its provider, in lower case.
func ShortName(model string) string { return strings.ToLower(model[strings.LastIndex(model, "/")+1:]) }

// BaseName returns a model's name without its provider and its date: claude-x for anthropic/claude-x-20250929.
func BaseName(model string) string {
	name := ShortName(model)
	if _, after, onBedrock := strings.Cut(name, "anthropic."); onBedrock {
		name = after
	}
	return versionSuffix.ReplaceAllString(name, "")
}

// Find returns a model's price: by its own name, or else without its provider, or else by its base name.
func (p Prices) Find(model string) (Price, bool) {
	for _, name := range []string{strings.ToLower(model), ShortName(model), BaseName(model)} {
		if price, found := p[name]; found {
			return price, true
		}
	}
	return Price{}, false
}
