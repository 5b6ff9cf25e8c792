package turns_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/turns"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

type (
	batch  = activity.Batch
	report = activity.Report
)

var quiet = slog.New(slog.DiscardHandler)

// gateway is the instance i, of the agents a and b, with its Manager.
type gateway struct {
	*fleettest.Fleet
	*turns.Manager
	stop func()
}

func newGateway(f *fleettest.Fleet) *gateway {
	g := &gateway{Fleet: f}
	f.OK(f.Writer([]string{"a", "b"}, heartbeat.WithInstance("i")).Beat(f.Context()))
	g.startManager()
	return g
}

func (g *gateway) startManager() {
	g.Manager = turns.New(storeio.From(g.DB), "i", []string{"a", "b"}, quiet)
	g.stop = timing.Go(context.Background(), g.Run)
	g.Cleanup(g.stop)
}

// onFakeTime runs a test on a gateway whose first read is over.
func onFakeTime(t *testing.T, test func(g *gateway)) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		g := newGateway(f)
		after(time.Second)
		test(g)
	})
}

func after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (g *gateway) send(b batch) activity.Reply { return fleettest.Must(g.Report(g.Context(), b)) }

// tell sends reports of a turn of the agent a.
func (g *gateway) tell(turn string, reports ...report) {
	for i := range reports {
		reports[i].Agent, reports[i].Turn = "a", turn
	}
	g.send(batch{Reports: reports})
}

func (g *gateway) aborts() []activity.Abort { return g.send(batch{}).Abort }

func (g *gateway) stored() records.Instance { return g.Instances()[0] }

// serve claims a new task for a turn of the same id.
func (g *gateway) serve(id string) *heartbeat.Claim {
	g.Add(id)
	claim := g.Claim("a", heartbeat.WithInstance("i"))
	g.tell(id, report{Event: "start", Task: id})
	return claim
}
