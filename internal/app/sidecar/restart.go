package sidecar

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/restart"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
)

// awaitEnd waits for a child to end. Under --restart-hung it ends one that hangs, with all that it has started, and says why.
func (i *instance) awaitEnd(stopping context.Context, child *proc.Child) (hung string) {
	if !i.restartHung || i.host == nil {
		child.Wait()
		return ""
	}
	watching, stop := context.WithCancel(stopping) // a child that is told to stop takes its time
	defer stop()
	go func() {
		child.Wait()
		stop()
	}()
	store := storeio.From(i.store)
	if hung = restart.Await(watching, store, i.id, i.host.Turns.Vitals); hung != "" {
		i.log.Warn("ending the command, to start it again: it "+hung, "pid", child.PID())
		i.host.Turns.StopListening()
		child.End(restart.Grace(store.Policy().Policy))
	}
	child.Wait()
	return hung
}

// pause waits before a restart, and reports false if the sidecar is told to stop meanwhile.
func (s *sidecar) pause(stopping context.Context, d time.Duration) bool {
	if d > 0 {
		s.log.Warn("the command has hung again, so its next start waits", "pause", human.Duration(d))
	}
	return timing.Sleep(stopping, d)
}
