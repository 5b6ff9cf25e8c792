package heartbeat_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// timeline is a bubble's seconds since its start, and what was logged in them.
type timeline struct {
	slog.Handler
	start time.Time
	mu    sync.Mutex
	lines []string
}

func newTimeline() *timeline { return &timeline{Handler: slog.DiscardHandler, start: time.Now()} }

func (l *timeline) second(t time.Time) int { return int(t.Sub(l.start) / time.Second) }

// until lets everything happen that is due by the middle of a second.
func (l *timeline) until(second int) {
	time.Sleep(time.Until(l.start.Add(time.Duration(second)*time.Second + 500*time.Millisecond)))
	synctest.Wait()
}

func (l *timeline) option() heartbeat.Option                 { return heartbeat.WithLogger(slog.New(l)) }
func (l *timeline) Enabled(context.Context, slog.Level) bool { return true }
func (l *timeline) WithAttrs([]slog.Attr) slog.Handler       { return l }

func (l *timeline) Handle(_ context.Context, record slog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, fmt.Sprint(l.second(record.Time), " ", record.Level, " ", record.Message))
	return nil
}

func (l *timeline) logged() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}

// start runs a loop until stop is called or the test ends, and expects no error of it.
func start(f *fleettest.Fleet, loop func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(f.Ctx)
	done := make(chan error)
	go func() { done <- loop(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(f, <-done)
	})
	f.Cleanup(stop)
	return stop
}

func TestAWriterBeatsInOneQuietStatement(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line := newTimeline()
		writer := f.Writer([]string{"ops", "main", "ops"}, line.option(), heartbeat.WithRelease("v1"))
		stop := start(f, writer.Run)
		line.until(0)
		assert.Equal(f, 0, line.second(f.Member("main").Infra))
		f.Store.Calls()
		line.until(300)
		assert.Equal(f, fleettest.Calls{Beats: 10}, f.Store.Calls())
		assert.Equal(f, 300, line.second(f.Member("ops").Infra))
		assert.Equal(f, 330, line.second(writer.Status().NextBeat))
		assert.Zero(f, f.Member("ops").Functional, "a timer never vouches for the work")

		stop()
		assert.Zero(f, f.Store.Calls(), "stopping reports nothing")
		assert.Zero(f, writer.Status().NextBeat)
		assert.Empty(f, line.logged())
		instance := f.Instances()[0]
		assert.Equal(f, []any{true, "v1", []string{"main", "ops"}}, []any{instance.Open, instance.Release, instance.Agents})
	})
}

func TestTheBreakerOpensOnTheThirdFailureAndPausesSixtySeconds(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line := newTimeline()
		writer := f.Writer([]string{"main"}, line.option())
		start(f, writer.Run)
		line.until(29)
		f.Store.FailWith(fleettest.ErrAway)
		f.Store.Calls()
		var tries []int
		for second := 30; second < 400; second++ {
			if line.until(second); f.Store.Calls() != (fleettest.Calls{}) {
				tries = append(tries, second)
			}
		}
		assert.Equal(f, []int{30, 60, 90, 150, 210, 270, 330, 390}, tries)
		assert.ErrorIs(f, writer.Status().Err, fleet.ErrUnavailable)
		assert.Equal(f, 0, line.second(writer.Status().LastBeat))

		f.Store.FailWith(nil)
		line.until(480)
		assert.NoError(f, writer.Status().Err)
		assert.Equal(f, 480, line.second(f.Member("main").Infra))
		assert.Equal(f, []string{
			"30 WARN heartbeat not stored",
			"90 ERROR circuit breaker open: pausing between tries until a beat is stored",
			"330 WARN heartbeat not stored",
			"450 INFO heartbeats are stored again",
		}, line.logged())
	})
}

func TestFailuresThatAreNotInARowDoNotOpenTheBreaker(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line := newTimeline()
		writer := f.Writer([]string{"main"})
		start(f, writer.Run)
		for _, from := range []int{0, 90} {
			line.until(from)
			f.Store.FallSilent()
			line.until(from + 70)
			assert.ErrorIs(f, writer.Status().Err, fleet.ErrUnavailable)
			assert.Equal(f, from+90, line.second(writer.Status().NextBeat))
			f.Store.FailWith(nil)
		}
	})
}

func TestAWriterFollowsThePolicyAndMendsItsRecords(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line := newTimeline()
		writer := f.Up("main")
		start(f, writer.Run)
		line.until(0)
		assert.EqualValues(f, 30, f.Instances()[0].IntervalSeconds, "although a single beat registered it")
		f.Apply("policy: {beat_interval: 5s, breaker_failures: 1, breaker_pause: 20s}")
		line.until(30)
		assert.EqualValues(f, 5, f.Instances()[0].IntervalSeconds)

		for i, lost := range []driver.Change{{Kind: driver.Agent, Key: "main", Delete: true},
			{Kind: driver.Instance, Key: writer.Instance(), Delete: true}} {
			f.Write(lost)
			line.until(35 + 5*i)
			assert.Equal(f, 35+5*i, line.second(f.Member("main").Infra))
		}
		f.Store.FailWith(fleettest.ErrAway)
		line.until(45)
		assert.Equal(f, 65, line.second(writer.Status().NextBeat))
	})
}

var errPassword = errs.New(fleet.ErrMisconfigured, "wrong password")

func TestBadSettingsEndAWriterOnlyBeforeItsFirstBeat(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line, writer := newTimeline(), f.Writer([]string{"main"})
		f.Store.FailWith(errPassword)
		require.ErrorIs(f, writer.Run(f.Ctx), fleet.ErrMisconfigured)

		f.Store.FailWith(nil)
		start(f, writer.Run)
		line.until(0)
		f.Store.FailWith(errPassword)
		line.until(30)
		f.Store.FailWith(nil)
		line.until(60)
		assert.Equal(f, 60, line.second(f.Member("main").Infra))
	})
}

func TestAFailingProbeWithholdsBeatsUntilItPasses(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line := newTimeline()
		var hung atomic.Bool
		writer := f.Writer([]string{"main"}, line.option(), heartbeat.WithProbe(func(ctx context.Context) error {
			if hung.Load() {
				<-ctx.Done()
			}
			return ctx.Err()
		}))
		start(f, writer.Run)
		line.until(1)
		hung.Store(true)
		assert.ErrorContains(f, writer.Beat(f.Ctx), "the probe failed")
		line.until(200)
		assert.Equal(f, 0, line.second(f.Member("main").Infra))
		instance := f.Instances()[0]
		assert.Equal(f, "the probe failed: context deadline exceeded", instance.Withheld)
		assert.Equal(f, 185, line.second(instance.WithheldAt), "renewed once in each beat interval")
		hung.Store(false)
		line.until(205)
		assert.Equal(f, 205, line.second(f.Member("main").Infra), "as soon as it passes, with no breaker in the way")
		assert.Equal(f, []string{"35 WARN heartbeats withheld", "205 INFO the probe passes again"}, line.logged())
	})
}

func TestProbes(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/ok":
			_, _ = io.WriteString(w, "all is well")
		case "/login":
			http.Redirect(w, r, "/ok", http.StatusFound)
		case "/hung":
			<-r.Context().Done()
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	ctx, tcp := t.Context(), heartbeat.TCPProbe(server.Listener.Addr().String())
	assert.NoError(t, tcp(ctx))
	assert.NoError(t, heartbeat.HTTPProbe(server.URL+"/ok", "")(ctx))
	assert.NoError(t, heartbeat.HTTPProbe(server.URL+"/ok", "is well")(ctx))
	assert.ErrorContains(t, heartbeat.HTTPProbe(server.URL+"/ok", "ready")(ctx), `does not contain "ready"`)
	assert.ErrorContains(t, heartbeat.HTTPProbe(server.URL+"/login", "")(ctx), "status 302")
	assert.ErrorContains(t, heartbeat.HTTPProbe(server.URL+"/down", "")(ctx), "status 503")

	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	for _, target := range []string{server.URL + "/hung?key=secret", "://?key=secret"} {
		err := heartbeat.HTTPProbe(target, "")(brief)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "secret")
	}
	assert.Error(t, tcp(brief))
}
