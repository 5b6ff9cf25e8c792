// Package pricetable has the vendors' list prices, from the table that charm.land/catwalk maintains.
package pricetable

import (
	"cmp"
	"slices"
	"sync"

	"charm.land/catwalk/pkg/catwalk"
	"charm.land/catwalk/pkg/embedded"

	"github.com/lubdub-go/lubdub/internal/rules/spend"
)

// sources are the models' makers, and then a reseller for the rest. The first to list a name sets its price.
// Subscriptions are left out: they list their models as free.
var sources = []catwalk.InferenceProvider{"anthropic", "openai", "gemini", "xai", "deepseek", "openrouter"}

// Prices returns the table, which callers must not change.
var Prices = sync.OnceValue(func() spend.Prices {
	prices, providers := spend.Prices{}, embedded.GetAll()
	for _, source := range sources {
		i := slices.IndexFunc(providers, func(p catwalk.Provider) bool { return p.ID == source })
		for _, model := range providers[i].Models {
			for _, name := range []string{spend.ShortName(model.ID), spend.BaseName(model.ID)} {
				if _, listed := prices[name]; !listed && model.CostPer1MIn > 0 && model.CostPer1MOut > 0 {
					prices[name] = priceOf(model)
				}
			}
		}
	}
	return prices
})

// priceOf goes by the sizes of the two cache fields, since models use them in either order, or for the output's price.
// A read costs less than plain input, and a write up to twice as much. What is not listed costs as plain input does.
func priceOf(m catwalk.Model) spend.Price {
	var read, write float64
	for _, listed := range []float64{m.CostPer1MInCached, m.CostPer1MOutCached} {
		switch {
		case listed < m.CostPer1MIn:
			read = max(read, listed)
		case listed <= 2*m.CostPer1MIn && listed != m.CostPer1MOut:
			write = listed
		}
	}
	input := m.CostPer1MIn
	return spend.Price{Input: input, Cached: cmp.Or(read, input), CacheWrite: cmp.Or(write, input), Output: m.CostPer1MOut}
}
