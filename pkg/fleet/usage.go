package fleet

// Usage is what model calls have used.
type Usage struct {
	Input      int64 `json:"input,omitzero"`       // tokens that were not cached
	Cached     int64 `json:"cached,omitzero"`      // input tokens that were read from the vendor's cache
	CacheWrite int64 `json:"cache_write,omitzero"` // input tokens that were written to it
	Output     int64 `json:"output,omitzero"`      // reasoning included
	// CostUSD is zero if the runtime does not know it. The model's price then decides.
	CostUSD float64 `json:"cost_usd,omitzero"`
}

// Tokens is the sum of all four kinds.
func (u Usage) Tokens() int64 { return u.Input + u.Cached + u.CacheWrite + u.Output }
