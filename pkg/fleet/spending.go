package fleet

import "time"

// Cost is what model calls have come to.
type Cost struct {
	// CostUSD leaves out the UnpricedTokens.
	CostUSD float64 `json:"cost_usd"`
	Tokens  int64   `json:"tokens"` // of all four kinds
	// UnpricedTokens are those of the Tokens whose model had no price.
	UnpricedTokens int64 `json:"unpriced_tokens,omitzero"`
}

// Spending is what a fleet has spent in a period.
type Spending struct {
	Cost
	// From is the full hour at which the period starts.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Agents has those that spent anything or had a turn aborted, dearest first.
	Agents []AgentSpending `json:"agents"`
	// Budgets has those for an hour, a day or a month as they stand now, fullest first.
	Budgets []Budget `json:"budgets"`

	// Series has the cost in each step, oldest first, leaving out what is zero.
	// A step is an hour, or a day if the period is longer than two.
	Series      []SpendingStep `json:"series"`
	StepSeconds float64        `json:"step_seconds"`
}

// AgentSpending is one agent's part of a [Spending].
type AgentSpending struct {
	Agent string `json:"agent"`
	Cost
	Turns  int64           `json:"turns"`
	Aborts int64           `json:"aborts"`
	Models []ModelSpending `json:"models"` // dearest first
	// Tasks has the three dearest that it worked on, with all that they have cost since they were added or retried.
	Tasks []TaskSpending `json:"tasks"`
}

// ModelSpending is what the calls of one model have used.
type ModelSpending struct {
	Model string `json:"model"` // empty if the reports named none
	Cost
	Input      int64 `json:"input"`
	Cached     int64 `json:"cached"`
	CacheWrite int64 `json:"cache_write"`
	Output     int64 `json:"output"`
}

// TaskSpending is what a task has cost.
type TaskSpending struct {
	Task    string  `json:"task"`
	CostUSD float64 `json:"cost_usd"`
	Tokens  int64   `json:"tokens"`
}

// SpendingStep is what one agent spent in the step that starts At.
type SpendingStep struct {
	At time.Time `json:"at"`
	// Agent is one of the eight dearest, or empty for all the others together.
	Agent string `json:"agent"`
	Cost
}

// Budget is how a budget for an hour, a day or a month stands.
type Budget struct {
	Agent  string `json:"agent"`  // empty for the whole fleet's
	Period string `json:"period"` // hour, day or month
	// Limit and Spent are in the Unit: usd or tokens. In dollars, Spent has unpriced tokens at a high rate.
	Unit  string  `json:"unit"`
	Limit float64 `json:"limit"`
	Spent float64 `json:"spent"`
	// Fill is the share that is spent. From 1 on, the brake is on.
	Fill  float64   `json:"fill"`
	Until time.Time `json:"until"` // the end of the period
}
