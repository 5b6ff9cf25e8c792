package fleetfile_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/config/fleetfile"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
)

func TestBudgetsAndPrices(t *testing.T) {
	p := parse(t, `
policy:
  budget: {turn: $5, task: 20 USD, day: "$1,200"}
  spend_warn: never
  prices:
    My-Model: {input: 3, cached: 0.3, cache_write: 3.75, output: $15}
    "llama3:8b": {input: 0, output: 0}
    vendor/plain: {input: 4, output: 8}
agents:
  coder:
    budget:
      task: never
      hour: 1,500,000 tokens
`)
	assert.Equal(t, "[$5/turn 1,500,000 tokens/hour]", fmt.Sprint(p.Limits("coder")))
	assert.Equal(t, "[$5/turn $20/task]", fmt.Sprint(p.Limits("other")))
	assert.Equal(t, "[$1,200/day]", fmt.Sprint(p.FleetLimits()))
	assert.Equal(t, spend.Prices{
		"my-model": {Input: 3, Cached: 0.3, CacheWrite: 3.75, Output: 15}, "llama3:8b": {},
		"vendor/plain": {Input: 4, Cached: 4, CacheWrite: 5, Output: 8},
	}, p.Prices)

	stored, err := policy.Load(p.Document())
	require.NoError(t, err)
	assert.Equal(t, p, stored)
	assert.Equal(t, p, parse(t, string(fleetfile.YAML(p))))
}

func TestDoubtfulBudgetsAndPricesAreRefused(t *testing.T) {
	for text, cause := range map[string]string{
		"budget: {day: 20}":                      `policy.budget.day: "20" could be dollars or tokens`,
		"budget: {day: $1,500}":                  "put a number that has one in quotes",
		"budget: $20":                            "with these keys: turn, task, hour, day, month",
		"prices: {m: {input: 3}}":                "policy.prices.m: it needs both",
		"prices: {m: {input: 3e-6, output: 15}}": "the price of one token; write that of a million, 3",
		"prices: {m: {input: -1, output: 15}}":   "is not a price",
		"prices: [m]":                            "`NAME: {key: value}`",

		"prices: {m: {input: 1, output: 1}, M: {input: 2, output: 2}}": "has a price already",
	} {
		_, err := fleetfile.Parse([]byte("policy:\n  " + text))
		assert.ErrorContains(t, err, cause)
	}
}
