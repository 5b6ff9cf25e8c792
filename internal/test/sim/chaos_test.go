package sim_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/sim"
)

var (
	runs      = flag.Uint64("runs", 50, "how many seeds TestChaos plays")
	firstSeed = flag.Uint64("seed", 1, "the first of them")
	showTrace = flag.Bool("trace", false, "print the trace of runs that pass too")
)

func TestChaos(t *testing.T) {
	const maxFailures = 3
	faults := map[string]int{}
	var played, injected, calls, failed int
	for seed := *firstSeed; seed-*firstSeed < *runs && failed < maxFailures; seed++ {
		result := sim.Chaos(t, seed)
		if len(result.Failures) > 0 {
			failed++
			t.Errorf("seed %d: %s\n\nTo replay it: scripts/simulate.sh 1 %[1]d", seed, result)
		} else if *showTrace {
			fmt.Printf("seed %d:%s\n", seed, result)
		}
		played, calls = played+1, calls+result.Calls
		for kind, n := range result.Faults {
			faults[kind], injected = faults[kind]+n, injected+n
		}
	}
	if testing.Verbose() {
		for _, kind := range slices.Sorted(maps.Keys(faults)) {
			fmt.Printf("%9d  %s\n", faults[kind], kind)
		}
		fmt.Printf("%d runs from seed %d: %d injected faults, %d store calls, %d runs broke a promise\n",
			played, *firstSeed, injected, calls, failed)
	}
}

func TestASeedGivesTheSameTraceEachTime(t *testing.T) {
	var previous sim.Result
	for seed := range uint64(5) {
		result := sim.Chaos(t, seed)
		require.Equal(t, result, sim.Chaos(t, seed), "seed %d", seed)
		assert.NotEqual(t, previous.Trace, result.Trace)
		previous = result
	}
}
