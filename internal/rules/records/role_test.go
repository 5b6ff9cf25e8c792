package records_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestAFlappingRoleKeepsOnlyItsLatestFailovers(t *testing.T) {
	role := records.Role{Role: fleet.Role{Primary: "main"}}
	start := time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)
	var times []time.Time
	flap := func(after time.Duration) {
		times = append(times, start.Add(after))
		for _, to := range []string{"ops", "main"} {
			records.NewTx(records.View{Now: start.Add(after)}).MoveRole(&role, to, "test", false, nil)
		}
	}
	for i := range 100 {
		flap(time.Duration(i) * time.Second)
	}
	assert.Equal(t, times[100-64:], role.Failovers)

	flap(time.Hour + 98*time.Second)
	assert.Equal(t, times[98:], role.Failovers, "only the last hour counts")
}
