package heartbeat_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/example"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func ExampleWriter_SetAgents() {
	ctx, db, done := example.Fleet()
	defer done()

	writer := example.Must(heartbeat.NewWriter(db, []string{"main", "writer"}))
	example.Check(writer.Beat(ctx))
	example.Check(writer.SetAgents([]string{"main", "ops"}))
	example.Check(writer.Beat(ctx))
	for _, agent := range example.Must(failover.Check(ctx, db, failover.CheckOptions{Tier: failover.InfraTier})).Agents {
		fmt.Println(agent.Name, agent.State)
	}
	// Output:
	// main healthy
	// ops healthy
}

func TestARemovedAgentIsRetiredUntilItIsBack(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		all := []string{"main", "paused", "plain", "retired", "shared"}
		modes := func() (modes []fleet.Mode) {
			for _, name := range all {
				modes = append(modes, f.Member(name).Mode())
			}
			return modes
		}
		writer, other := f.Writer(all), f.Up("shared")
		set := func(w *heartbeat.Writer, agents ...string) {
			f.OK(w.SetAgents(agents))
			f.OK(w.Beat(f.Ctx))
		}
		f.OK(writer.Beat(f.Ctx))
		f.OK(failover.NewOperator(f.DB).SetMode(f.Ctx, "paused", fleet.Paused))

		set(writer, "main")
		assert.Equal(f, []fleet.Mode{fleet.Active, fleet.Retired, fleet.Retired, fleet.Retired, fleet.Active}, modes())
		set(other, "main")
		assert.Equal(f, fleet.Retired, f.Member("shared").Mode(), "now nothing covers it")

		f.OK(failover.NewOperator(f.DB).SetMode(f.Ctx, "retired", fleet.Retired))
		f.OK(f.Writer(all).Beat(f.Ctx))
		assert.Equal(f, []fleet.Mode{fleet.Active, fleet.Paused, fleet.Active, fleet.Retired, fleet.Active}, modes())

		assert.ErrorIs(f, writer.SetAgents(nil), fleet.ErrInvalid)
		assert.Equal(f, []string{"main"}, writer.Agents())
	})
}

func TestRunBeatsForANewAgentAtOnce(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line, writer := newTimeline(), f.Writer([]string{"main"})
		start(f, writer.Run)
		line.until(7)
		f.OK(writer.SetAgents([]string{"main", "added"}))
		line.until(8)
		assert.Equal(f, 7, line.second(f.Member("added").Infra))
	})
}
