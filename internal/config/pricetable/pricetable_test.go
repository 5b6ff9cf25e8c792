package pricetable

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/rules/spend"
)

func TestEachWayOfListingCachePricesIsRead(t *testing.T) {
	for model, want := range map[string]spend.Price{
		"claude-sonnet-4-5":           {Input: 3, Cached: 0.3, CacheWrite: 3.75, Output: 15},
		"anthropic/claude-sonnet-4-6": {Input: 3, Cached: 0.3, CacheWrite: 3.75, Output: 15},
		"gpt-5.4":                     {Input: 2.5, Cached: 0.25, CacheWrite: 2.5, Output: 15},
		"gpt-4o-2024-08-06":           {Input: 2.5, Cached: 1.25, CacheWrite: 2.5, Output: 10},
		"gpt-5.4-pro":                 {Input: 30, Cached: 30, CacheWrite: 30, Output: 180},
		"models/gemini-3.7-flash":     {Input: 0.75, Cached: 0.075, CacheWrite: 0.75, Output: 3.75},
	} {
		price, _ := Prices().Find(model)
		assert.Equal(t, want, price, model)
	}
}

func TestNoListedModelIsFree(t *testing.T) {
	assert.Greater(t, len(Prices()), 100)
	for model, price := range Prices() {
		assert.Positive(t, min(price.Input, price.Cached, price.CacheWrite, price.Output), model)
	}
}
