package sim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/sim"
)

// TestChaosOfSpending plays a fifth as many seeds as TestChaos, since its hosts call the store every second.
func TestChaosOfSpending(t *testing.T) {
	braked, seeds := 0, max(*runs/5, 1)
	for seed := *firstSeed; seed-*firstSeed < seeds; seed++ {
		result := sim.Spending(t, seed)
		if len(result.Failures) > 0 {
			t.Fatalf("seed %d: %s\n\nTo replay it: scripts/simulate.sh 1 %[1]d", seed, result)
		}
		braked += result.Faults["spent budget"]
	}
	assert.True(t, braked > 0 || seeds < 10, "no budget was ever spent")
}
