package doctor_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/lubdub-go/lubdub/internal/app/lubdub/doctor"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestABudgetThatNothingCanEnforceIsNamed(t *testing.T) {
	s := storetest.SQLite(t)
	f := fleettest.New(t, s.Open(t))
	f.Apply("agents: {blind: &b {budget: {day: $5}}, new: *b, metered: *b, free: {}}")
	for _, agent := range []string{"blind", "metered", "free"} {
		f.OK(f.Hold("for "+agent, agent).Complete(f.Ctx, "done"))
	}
	f.Spend("metered", "m", 1)
	report := doctor.Examine(f.Ctx, doctor.Setup{
		Open:   func() (*fleet.DB, error) { return s.Open(t), nil },
		Roster: func() ([]string, error) { return nil, nil }, Getenv: func(string) string { return "" },
	})
	assertMatch(t, []string{"^problem budgets: nothing can enforce .*: blind$", "^advice budgets: no usage .*: new$"},
		slices.DeleteFunc(faults(t, report), func(line string) bool { return !strings.Contains(line, " budgets: ") }))
}
