package heartbeat

import (
	"context"
	"errors"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/timing"
)

// ErrWedged means that [Agent.Work] has given up, because handlers that ignore their ended contexts hold all its slots.
var ErrWedged = errors.New("worker wedged")

// countIfStuck counts a slot as stuck from some time after its handler's context has ended
// until returned is called. A goroutine cannot be killed, so the last such slot ends the worker.
func (w *worker) countIfStuck(handler context.Context, c *Claim) (returned func()) {
	running, stopped := context.WithCancel(context.WithoutCancel(handler))
	disarm := context.AfterFunc(handler, func() {
		patience := max(agentapi.LimitsNow(running, c.api, w.name).Functional.Duration(), w.drain)
		if !timing.SleepAwake(running, patience) {
			return
		}
		defer w.stuck.Add(-1)
		if w.stuck.Add(1) == int64(w.concurrency) {
			w.quit(errs.New(ErrWedged, "every handler of %s has ignored its ended context for %s",
				w.name, human.Duration(patience)).
				WithHint("End this process, so that its supervisor starts another."))
		}
		<-running.Done()
	})
	return func() {
		disarm()
		stopped()
	}
}
