package render_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestALargeFleetsSpendingKeepsItsDearestInSight(t *testing.T) {
	var s fleet.Spending
	for i := range 1000 {
		name := fmt.Sprint("agent-", i)
		s.Agents = append(s.Agents, fleet.AgentSpending{Agent: name})
		s.Budgets = append(s.Budgets, fleet.Budget{Agent: name})
	}
	text := render.Spending(s)
	assert.Equal(t, 2, strings.Count(text, "agent-0 "))
	assert.Equal(t, 2, strings.Count(text, "and 980 more; --json lists them all\n"))
	assert.NotContains(t, text, "agent-20 ")
}

func TestAProblemSaysHowOldItsDetailIs(t *testing.T) {
	now := time.Now()
	problem := fleet.Problem{Code: fleet.CodeAgentStuck, Subject: "a", Detail: "silent for 5m", Since: now.Add(-3 * time.Hour)}
	assert.Regexp(t, `a +3h ago +silent for 5m\n`, render.Problems([]fleet.Problem{problem}, now))
}
