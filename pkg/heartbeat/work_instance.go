package heartbeat

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/succession"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// beatForSelf runs a worker's own Writer, even after ctx has ended. finish stops it, and reports how the work ended.
func (w *Writer) beatForSelf(ctx context.Context) (finish func(workErr error)) {
	run, lock := w.Run, (*succession.Lock)(nil)
	// A lock proves nothing of another process, which WithProcess can name.
	if host, _ := os.Hostname(); w.spec.Host == host && w.spec.PID == os.Getpid() {
		lock = succession.Hold(w.spec.ID, w.log)
		lock.Vouch(w.spec.PID)
		run = func(ctx context.Context) error { return succession.Run(ctx, w.store, w, w.log) }
	}
	stopNoting := context.AfterFunc(ctx, lock.Stopping)
	stopBeats := timing.Go(ctx, func(ctx context.Context) {
		// Claims meet the same error and end the work. If they do not, it has passed.
		for run(ctx) != nil {
			timing.Sleep(ctx, time.Second)
		}
	})
	return func(workErr error) {
		stopNoting()
		stopBeats()
		lock.Close(errors.Is(workErr, fleet.ErrMisconfigured) || w.reportEnd(ctx, workErr))
	}
}

func (w *Writer) reportEnd(ctx context.Context, workErr error) (stored bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
	defer cancel()
	exit := Exit{Planned: true, Detail: "stopped working"}
	if errors.Is(workErr, ErrWedged) {
		exit = Exit{Detail: "gave up: its handlers ignore their ended contexts"}
	}
	err := w.ReportExit(ctx, exit)
	if err != nil {
		w.log.Warn("exit not reported: the agent will age out instead", timing.ErrorAttrs(err)...)
	}
	return err == nil
}
