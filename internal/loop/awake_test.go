package loop_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/loop"
)

func TestAnAwakeClockCountsNoFreeze(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock loop.AwakeClock
		start := clock.Now()
		for range 10 {
			time.Sleep(loop.Tick)
			clock.Now()
		}
		time.Sleep(time.Hour)
		assert.Equal(t, 12*loop.Tick, clock.Now().Sub(start))
	})
}
