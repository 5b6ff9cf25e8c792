package sim

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/config/fleetfile"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/driver/memdriver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Result is what came of a simulation.
type Result struct {
	Failures []string       // broken promises and unmet expectations
	Trace    []string       // what happened, in order
	Faults   map[string]int // how many were injected, by kind
	Calls    int            // that reached the store
}

func (r Result) String() string {
	return strings.Join(r.Failures, "\n") + "\n\ntrace:\n" + strings.Join(r.Trace, "\n")
}

// setting is what a world is built from.
type setting struct {
	seed      uint64
	store     driver.Store
	fleetFile string
	pace      time.Duration // between polls, and between passes
	latency   time.Duration // the longest way to the store
}

// reach is how the store answers.
type reach int

const (
	answering reach = iota
	refusing
	silent // calls wait out their deadlines
	readOnly
)

// world is a store and the processes around it.
type world struct {
	setting
	ctx     context.Context
	dice    *dice
	began   time.Time
	running sync.WaitGroup
	slept   atomic.Int64 // how long the host has been suspended in all
	db      *fleet.DB    // reaches the store at once, whatever is broken

	// mu guards the rest, and the state of every link and process. Nobody waits on fake time while holding it.
	mu sync.Mutex
	Result
	referee
	reach        reach
	links        []*link
	processes    map[string]*process // the latest of each name
	everyone     []*process
	jobs         map[string]job
	runs         []*run
	turns        map[string]*turn
	journals     []*journal
	modelCalls   []*modelCall
	redispatches int64
	// Each is called once, when a monitor is about to commit the release of a task, or a failback.
	beforeRelease, beforeFailback func()
}

var quiet = slog.New(slog.DiscardHandler)

// simulate builds a world, lets script play in it, and takes it down.
func simulate(t *testing.T, s setting, script func(*world)) (result Result) {
	t.Helper()
	p, err := fleetfile.Parse([]byte(s.fleetFile))
	if err != nil {
		t.Fatalf("%v\n%s", err, s.fleetFile)
	}
	dice, restore := loadDice(s.seed)
	defer restore()
	faketime.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		w := &world{
			setting: s, ctx: ctx, dice: dice, began: time.Now(), referee: newReferee(p),
			Result: Result{Faults: map[string]int{}}, processes: map[string]*process{}, jobs: map[string]job{},
			turns: map[string]*turn{},
		}
		w.db = storeio.Wrap(&link{world: w, name: "script", direct: true})
		if _, err := failover.NewOperator(w.db).Apply(ctx, []byte(s.fleetFile)); err != nil {
			t.Fatal(err)
		}
		script(w)
		w.locked(func() {
			for _, l := range w.links {
				l.end()
			}
		})
		w.audit()
		w.locked(func() { result = w.Result })
		cancel()
		w.running.Wait()
		time.Sleep(time.Minute) // for handlers that a worker has left behind
	})
	return result
}

// now is the date, by which the store and the referee go. It runs on while the host sleeps.
// time.Now is what the processes' timers go by, which stand still then.
func (w *world) now() time.Time { return time.Now().Add(time.Duration(w.slept.Load())) }

func (w *world) locked(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// note adds to the trace. The caller holds the lock, as for fail and inject.
func (w *world) note(format string, args ...any) {
	w.Trace = append(w.Trace, fmt.Sprintf("%10.3fs  ", w.now().Sub(w.began).Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) fail(format string, args ...any) {
	w.note("FAILED: "+format, args...)
	w.Failures = append(w.Failures, strings.TrimSpace(w.Trace[len(w.Trace)-1]))
}

func (w *world) inject(kind, target string) {
	w.Faults[kind]++
	w.note("%s: %s", kind, target)
}

// after runs action later, unless the world ends first.
func (w *world) after(d time.Duration, action func()) {
	w.running.Go(func() {
		if timing.Sleep(w.ctx, d) {
			action()
		}
	})
}

func (w *world) setReach(r reach) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r == answering {
		w.note("the store is back")
		w.endAbsence()
	} else {
		w.inject("store outage", [...]string{refusing: "refusing", silent: "silent", readOnly: "read-only"}[r])
		w.beginAbsence()
	}
	if memory, can := w.store.(*memdriver.Store); can {
		memory.RefuseWrites(r == readOnly)
	}
	w.reach = r
}

// tasks reads every task as it really is.
func (w *world) tasks() []fleet.Task {
	tasks, err := failover.NewOperator(w.db).Tasks(w.ctx, failover.TaskFilter{})
	w.must(err)
	return tasks
}

func (w *world) must(err error) {
	if err != nil {
		w.locked(func() { w.fail("%v", err) })
	}
}
