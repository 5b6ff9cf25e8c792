package sidecar

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/base/timing"
)

// keepSmall gives up speed that a sidecar does not need, for memory that each agent would pay for.
func keepSmall() (stop func()) {
	const startUp, every = 3 * time.Second, 30 * time.Second
	cli.SetGCPercent(25) // at 100, a heap of 1 MB is let grow to 4
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1) // each further core gets caches and a thread
	}
	return timing.Go(context.Background(), func(ctx context.Context) {
		for pause := startUp; timing.Sleep(ctx, pause); pause = every {
			debug.FreeOSMemory() // the runtime keeps what a heap this small has freed
		}
	})
}
