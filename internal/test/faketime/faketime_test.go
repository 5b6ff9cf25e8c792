package faketime

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// With synctest.Test in its place, this crashes the race detector on two cores.
func TestTimersThatAreDueAtOnceAllFire(t *testing.T) {
	const waiters, waits = 8, 20_000
	before := runtime.GOMAXPROCS(0)
	Test(t, func(t *testing.T) {
		var waiting sync.WaitGroup
		var fired atomic.Int64
		for range waiters {
			waiting.Go(func() {
				for range waits {
					<-time.After(0)
				}
				fired.Add(waits)
			})
		}
		waiting.Wait()
		assert.EqualValues(t, waiters*waits, fired.Load())
	})
	assert.Equal(t, before, runtime.GOMAXPROCS(0), "other tests get their threads back")
}

func TestThreadsComeBackWithTheLastOfParallelBubbles(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	first, second := keepToOneThread(), keepToOneThread()
	first()
	assert.Equal(t, 1, runtime.GOMAXPROCS(0))
	second()
	assert.Equal(t, 3, runtime.GOMAXPROCS(0))
}
