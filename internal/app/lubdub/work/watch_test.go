package work

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func newWatch(f *fleettest.Fleet) *watch {
	f.Add("job")
	return &watch{host: host.NewVerbs(f.DB, "", ""), claim: f.Claim("main"), out: newOutput(nil, io.Discard)}
}

// report is the command's own, which comes from another process.
func report(f *fleettest.Fleet, w *watch, p heartbeat.Progress) {
	f.OK(fleettest.Must(heartbeat.Resume(f.Ctx, f.DB, "job", w.claim.Token)).Progress(f.Ctx, p))
}

func TestWhenASilenceOfOneMinuteStopsACommand(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		after30s func(*fleettest.Fleet, *watch)
		stops    time.Duration
	}{
		"nothing":  {func(*fleettest.Fleet, *watch) {}, 60 * s},
		"output":   {func(_ *fleettest.Fleet, w *watch) { _, _ = w.Write(nil) }, 90 * s},
		"a report": {func(f *fleettest.Fleet, w *watch) { report(f, w, heartbeat.Progress{}) }, 90 * s},
		"a declaration": {func(f *fleettest.Fleet, w *watch) {
			report(f, w, heartbeat.Progress{Expect: 200 * s})
			_, _ = w.Write(nil)
		}, 230 * s},
		"a declaration that a step ends": {func(f *fleettest.Fleet, w *watch) {
			report(f, w, heartbeat.Progress{Expect: time.Hour})
			time.Sleep(100 * s)
			report(f, w, heartbeat.Progress{Step: "next"})
		}, 190 * s},
		"a declaration that output outlasts": {func(f *fleettest.Fleet, w *watch) {
			report(f, w, heartbeat.Progress{Expect: 100 * s})
			for range 200 {
				_, _ = w.Write(nil)
				time.Sleep(s)
			}
		}, 289 * s},
		"an outage": {func(f *fleettest.Fleet, _ *watch) {
			f.Store.FailWith(fleettest.ErrAway)
			time.Sleep(100 * s)
			f.Store.FailWith(nil)
		}, 190 * s},
		"a refused write": {func(f *fleettest.Fleet, _ *watch) {
			f.Store.OnNextWrite(func(func() error) error { return fleettest.ErrAway })
		}, 120 * s},
	} {
		t.Run(name, func(t *testing.T) {
			fleettest.Bubble(t, func(f *fleettest.Fleet) {
				w, start := newWatch(f), time.Now()
				w.silence = time.Minute
				time.AfterFunc(30*s+s/2, func() { c.after30s(f, w) })
				assert.True(f, w.run(f.Ctx))
				assert.InDelta(f, c.stops.Seconds()+1.5, time.Since(start).Seconds(), 1.5)
			})
		})
	}
}

func TestAFreezeIsNoSilence(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		w, start := newWatch(f), time.Now()
		w.silence = time.Minute
		frozen := false
		w.cpu = func() time.Duration { // holds up the watch's goroutine, as a freeze does
			if !frozen {
				frozen = true
				time.Sleep(time.Hour)
			}
			return 0
		}
		assert.True(f, w.run(f.Ctx))
		assert.InDelta(f, 60, (time.Since(start) - time.Hour).Seconds(), 3)
	})
}

func TestABusyProcessorIsASignOfLifeUntilStepWarn(t *testing.T) {
	for share, alive := range map[float64]time.Duration{0.04: 0, 0.06: 2 * time.Minute} {
		fleettest.Bubble(t, func(f *fleettest.Fleet) {
			f.Apply("policy: {step_warn: 2m, functional_threshold: 90s}")
			w, start := newWatch(f), time.Now()
			w.cpu = func() time.Duration { return time.Duration(share * float64(time.Since(start))) }
			ctx, cancel := context.WithTimeout(f.Ctx, 5*time.Minute)
			defer cancel()
			go w.run(ctx)

			timing.Sleep(ctx, time.Minute)
			assert.Equal(f, alive > 0, f.Task("job").Doing == "busy, with no output")
			<-ctx.Done()
			assert.WithinDuration(f, start.Add(alive), f.Task("job").ActiveAt, 6*time.Second)
			assert.Empty(f, f.Task("job").Doing)
		})
	}
}

func TestAWaitKeepsItsWordsWhileTheCommandIsBusy(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		w, start := newWatch(f), time.Now()
		w.cpu = func() time.Duration { return time.Since(start) }
		f.OK(storeio.From(f.DB).Progress(f.Ctx, f.Task("job"), records.Report{WaitingFor: "task part"}))
		ctx, cancel := context.WithTimeout(f.Ctx, time.Minute)
		defer cancel()
		w.run(ctx)
		assert.Equal(f, []any{"waiting for task part", true},
			[]any{f.Task("job").Does(storeio.From(f.DB).Policy().Policy), f.Task("job").ActiveAt.After(start)})
	})
}
