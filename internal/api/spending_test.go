package api

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
)

func TestSpendingAndStops(t *testing.T) {
	f := fleettest.Stopped(t)
	s := newSite(t, f.DB, Options{})
	assert.Equal(t, []any{}, s.object("GET /api/v1/spend", "")["agents"])
	f.Apply("agents: {a: {budget: {day: $10}}, b: {}}")
	f.Spend("a", "m", 5)
	f.Spend("b", "m", 1)
	spent := s.object("GET /api/v1/spend?agent=a&since_seconds=3600", "")
	assert.Equal(t, []any{5.0, 10.0, 0.5}, []any{spent["cost_usd"], spent["tokens"], dig(spent, "budgets", 0, "fill")})
	refused(t, s.send("GET /api/v1/spend?agent=c", ""), http.StatusNotFound, "not_found")

	assert.Equal(t, []any{"a", "b"}, s.object("POST /api/v1/stop", "")["agents"])
	s.ok("POST /api/v1/agents/a/resume", "")
	assert.Equal(t, []any{"b"}, s.object("POST /api/v1/resume", "")["agents"])
	s.ok("POST /api/v1/agents/b/stop", "")
	assert.Contains(t, s.object("POST /api/v1/agents/b/claim", "{}")["reason"], "an operator has stopped the agent")
}
