package spend

import (
	"slices"
	"time"
)

// Charge is the priced usage of some calls of one model, within one hour. The json tags are the format of a host's file.
type Charge struct {
	Agent string    `json:"agent"`
	Model string    `json:"model,omitzero"`
	Task  string    `json:"task,omitzero"`  // that they served
	Token int64     `json:"token,omitzero"` // of that claim, if it is known
	At    time.Time `json:"at"`
	Spent Spent     `json:"spent"`

	// Of its tokens. The rest are input.
	Cached     int64 `json:"cached,omitzero"`
	CacheWrite int64 `json:"cache_write,omitzero"`
	Output     int64 `json:"output,omitzero"`
	// UnpricedTokens is how many had no price.
	UnpricedTokens int64 `json:"unpriced_tokens,omitzero"`
}

// ChargeFor prices a usage: by the runtime's own cost, else by prices, else as unpriced.
func ChargeFor(model string, u Usage, prices Prices) Charge {
	c := Charge{Model: model, Cached: u.Cached, CacheWrite: u.CacheWrite, Output: u.Output}
	c.Spent.Tokens = u.Input + u.Cached + u.CacheWrite + u.Output
	if u.CostUSD > 0 {
		c.Spent.Cost = Dollars(u.CostUSD)
	} else if price, found := prices.Find(model); found {
		c.Spent.Cost = price.of(u)
	} else {
		c.Spent.Unpriced, c.UnpricedTokens = unpricedRate.of(u), c.Spent.Tokens
	}
	return c
}

// Replacing returns the charge less an earlier estimate that it covers, but by no more than a turn has spent.
func (c Charge) Replacing(estimate Charge, turn Spent) Charge {
	c.Spent.Cost -= max(min(estimate.Spent.Cost, turn.Cost), 0)
	if unpriced := min(estimate.Spent.Unpriced, turn.Unpriced); unpriced > 0 {
		c.Spent.Unpriced -= unpriced
		c.UnpricedTokens -= min(estimate.UnpricedTokens, turn.Tokens)
	}
	return c
}

// AddCharge adds c to a charge of the same agent, model, claim and hour, or else to the list.
func AddCharge(charges []Charge, c Charge) []Charge {
	for i, other := range slices.Backward(charges) {
		if !other.At.Truncate(time.Hour).Equal(c.At.Truncate(time.Hour)) {
			break
		}
		if other.Agent == c.Agent && other.Model == c.Model && other.Task == c.Task && other.Token == c.Token {
			c.Spent, c.UnpricedTokens = c.Spent.Plus(other.Spent), Sum(c.UnpricedTokens, other.UnpricedTokens)
			c.Cached, c.CacheWrite = Sum(c.Cached, other.Cached), Sum(c.CacheWrite, other.CacheWrite)
			c.Output = Sum(c.Output, other.Output)
			charges[i] = c
			return charges
		}
	}
	return append(charges, c)
}
