package spend_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/spend"
)

func TestAmountsAreReadAsPeopleTypeThem(t *testing.T) {
	for want, texts := range map[string][]string{
		"$20":              {"$20", "20 USD", "20usd", "USD 20", "US$20", "20$", " $ 20.00 ", "20 dollars", "20\u00a0$"},
		"$0.50":            {"$0.5", "$.50", "$0.500"},
		"$1,500":           {"$1,500", "$1.5k", "$1 500", "1500 USD", "$1,500.00"},
		"$0.001":           {"$0.001"},
		"$1.1250":          {"$1.1250"},
		"2,000,000 tokens": {"2M tokens", "2m Tokens", "2 million tokens", "2_000_000 tokens", "2e6 tokens", "2000k tok"},
		"1,500,000 tokens": {"1,500,000 tokens", "1.5M tokens", "1.500M tokens"},
		"4,100,000 tokens": {"4.1M tokens"},
		"never":            {"Never"},
	} {
		for _, text := range append(texts, want) {
			amount, err := spend.ParseAmount(text)
			require.NoError(t, err)
			assert.Equal(t, want, amount.String(), text)
		}
	}
}

func TestAnAmbiguousAmountIsRefusedWithTheCause(t *testing.T) {
	for cause, texts := range map[string][]string{
		"could be dollars or tokens":     {"20", "2M", "0.5"},
		"could be read in two ways":      {"$1,50", "$1.500", "1.500 tokens", "1.500.000 tokens", "$1.500,50", "$0,500", "$."},
		"another currency":               {"€20", "20 EUR", "£5"},
		"both dollars and tokens":        {"$2M tokens"},
		"not a whole number":             {"1.5 tokens"},
		"allows nothing":                 {"$0", "0 tokens"},
		"below zero":                     {"-$5", "$-5", "-1 tokens"},
		"is over":                        {"$2B", "1e30 tokens"},
		"has the unit":                   {"20 cents", "$20/day", "5 bananas"},
		"is not an amount; write it lik": {"", "lots", "$", "NaN", "$5 or $6"},
	} {
		for _, text := range texts {
			_, err := spend.ParseAmount(text)
			assert.ErrorContains(t, err, cause, text)
		}
	}
}

func TestLimits(t *testing.T) {
	for text, want := range map[string]string{
		"$20/day": "$20/day", "500k tokens / Turn": "500,000 tokens/turn", "$5 per task": "$5/task", "$1 an hour": "$1/hour",
	} {
		limit, err := spend.ParseLimit(text)
		require.NoError(t, err)
		assert.Equal(t, want, limit.String())
	}
	// A shell makes the first two of "$20/day" and "$5/day".
	for text, cause := range map[string]string{
		"0/day": "single quotes", "/day": "single quotes", "$20": "no period", "$2/week": "month",
	} {
		_, err := spend.ParseLimit(text)
		assert.ErrorContains(t, err, cause, text)
	}
}

func TestACostIsTheRuntimesOrByThePricesOrUnpriced(t *testing.T) {
	prices := spend.Prices{"m1": {Input: 10, Cached: 1, CacheWrite: 12.5, Output: 50}, "local": {}}
	usage := spend.Usage{Input: 100_000, Cached: 1_000_000, CacheWrite: 80_000, Output: 20_000}
	costOf := func(model string) spend.Spent { return spend.ChargeFor(model, usage, prices).Spent }
	costs := func(dollars spend.Money) spend.Spent {
		return spend.Spent{Tokens: 1_200_000, Cost: dollars * spend.Dollar}
	}
	for _, name := range []string{"M1", "vendor/m1", "m1-2026-01-01", "us.anthropic.m1-20260101-v1:0", "m1[1m]"} {
		assert.Equal(t, costs(4), costOf(name), name)
	}
	assert.Equal(t, costs(0), costOf("local"))
	for _, name := range []string{"", "m1-pro"} {
		assert.Equal(t, spend.Spent{Tokens: 1_200_000, Unpriced: 6 * spend.Dollar}, costOf(name))
	}
	usage.CostUSD = 7
	assert.Equal(t, costs(7), costOf("m1"))

	usage.CostUSD = 1e300
	assert.EqualValues(t, math.MaxInt64, costOf("").Plus(costOf("")).Charged())
}

func TestTotalsAreThoseOfTheCalendarInAnyOrder(t *testing.T) {
	dice, eve := rand.New(rand.NewPCG(1, 2)), time.Date(2027, 1, 30, 22, 0, 0, 0, time.FixedZone("", 19800))
	for range 200 {
		var totals spend.Totals
		times := make([]time.Time, 8)
		for i := range times {
			times[i] = eve.Add(time.Duration(dice.IntN(120)) * 30 * time.Minute)
			totals = totals.Plus(spend.Spent{Tokens: 1}.At(times[i]))
		}
		for period, layout := range map[spend.Period]string{spend.Hour: "01-02T15", spend.Day: "01-02", spend.Month: "01"} {
			var want int64
			for _, at := range times {
				if at.UTC().Format(layout) == totals.At.Format(layout) {
					want++
				}
			}
			require.Equal(t, want, totals.In(period, totals.At).Tokens)
			_, end := period.Bounds(totals.At)
			require.Equal(t, want, totals.In(period, end.Add(-1)).Tokens)
			require.Zero(t, totals.In(period, end))
		}
	}
}

func TestTheWorstGaugeIsTheOneThatBrakesLongest(t *testing.T) {
	now := time.Date(2027, 1, 1, 10, 30, 0, 0, time.UTC)
	limits := spend.Budget{Turn: spend.Amount{Tokens: 1}, Hour: spend.Amount{Tokens: 10}, Day: spend.Amount{Tokens: 20}}.Limits()
	for tokens, want := range map[int64]string{
		9:  "its budget of 10 tokens an hour is 90% spent",
		10: "its budget of 10 tokens an hour is spent until Jan 1 11:00 UTC",
		20: "its budget of 20 tokens a day is spent until Jan 2 00:00 UTC",
	} {
		worst, _ := spend.Worst(spend.Gauges(limits, spend.Spent{Tokens: tokens}.At(now), false, now))
		assert.Equal(t, want, worst.String())
	}
}
