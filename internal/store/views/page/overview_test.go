package page_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/store/views/page"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestTheOverviewOfALargeFleetIsSmallAndCountsAll(t *testing.T) {
	f := fleettest.Stopped(t)
	var names []string
	for i := range 2000 {
		names = append(names, fmt.Sprint("worker-", i))
	}
	f.OK(f.Writer(names).Beat(f.Ctx))
	f.OK(f.Up("zed").ReportExit(f.Ctx, heartbeat.Exit{Detail: "was killed"}))
	whole := fleettest.Must(page.ReadOverview(f.Ctx, f.DB))
	narrowed := func(filter page.AgentFilter) (shown []string) {
		o := fleettest.Must(whole.Narrow(filter))
		assert.Equal(t, []int{2001, 1, 2000}, []int{o.Agents, o.Groups["dead"], o.Groups["healthy"]})
		assert.Less(t, len(fleettest.Must(json.Marshal(o))), 10_000)
		for _, agent := range o.Report.Agents {
			shown = append(shown, agent.Name)
		}
		return append(shown, fmt.Sprint("and ", o.Omitted.Agents))
	}
	assert.Equal(t, []string{"zed", "worker-0", "worker-1", "worker-2", "and 1997"}, narrowed(page.AgentFilter{Limit: 4}))
	assert.Equal(t, []string{"zed", "worker-9", "and 0"}, narrowed(page.AgentFilter{Limit: 4, Group: "dead", Keep: "worker-9"}))
	assert.Equal(t, []string{"worker-777", "and 1"}, narrowed(page.AgentFilter{Limit: 1, Search: "Healthy 777"}))
	_, err := whole.Narrow(page.AgentFilter{Group: "gone"})
	assert.ErrorIs(t, err, fleet.ErrInvalid)
}
