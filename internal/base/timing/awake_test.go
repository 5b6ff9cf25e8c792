package timing_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
)

func TestAnAwakeClockCountsNoFreeze(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		var clock timing.AwakeClock
		start := clock.Now()
		for range 10 {
			time.Sleep(timing.Tick)
			clock.Now()
		}
		time.Sleep(time.Hour)
		assert.Equal(t, 12*timing.Tick, clock.Now().Sub(start))
	})
}
