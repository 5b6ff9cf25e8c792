package failover_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

func TestAMonitorThatIsAwayIsAnOutageToThoseWhoBeatThroughIt(t *testing.T) {
	begin := func(t *testing.T) (f *fleettest.Fleet, announce func()) {
		f = fleettest.Stopped(t)
		f.Start("far", "near", "well")
		f.Hold("t", "far")
		f.Passes()
		announce = func() {
			var watch records.Watch
			f.OK(storeio.From(f.DB).Update(f.Ctx, func(tx *records.Tx) error {
				tx.NoteServer(&watch, "m:8000")
				tx.NoteVia("far", "m:8000")
				return nil
			}, records.One(&watch, records.WatchKey)))
		}
		announce()
		f.PassesAfter(120*time.Second, []string{"well"}, "MONITOR_AWAY m:8000 opened critical", "AGENT_DEAD near opened critical")
		assert.Equal(t, failover.Unknown, f.Health("far").State)
		return f, announce
	}
	const over, dead = "MONITOR_AWAY m:8000 resolved critical", "AGENT_DEAD far opened critical"

	t.Run("until it has been back for a grace", func(t *testing.T) {
		f, announce := begin(t)
		announce()
		f.Passes(over)
		for range 15 {
			f.Wait(10*time.Second, "well")
			announce()
			f.Passes()
		}
		f.Wait(fleettest.Instant, "well")
		f.Passes("TASK_ORPHAN t action critical", dead)
	})
	t.Run("or has been away for too long", func(t *testing.T) {
		f, _ := begin(t)
		f.PassesAfter(records.LongestAbsence-120*time.Second-fleettest.Instant, []string{"well"},
			over, "TASK_STUCK t action critical", dead)
	})
}
