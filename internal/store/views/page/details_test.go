package page_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/store/views/page"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
)

func TestAnOpenProblemSaysHowLongItHasLastedByNow(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("a")
	f.Pass()
	f.Wait(3 * time.Minute)
	f.Passes("AGENT_DEAD a opened critical")
	f.Wait(time.Hour)
	f.Passes()
	overview := fleettest.Must(page.ReadOverview(f.Ctx, f.DB))
	assert.Contains(t, overview.Report.Problems[0].Detail, "no infra heartbeat for 1h3m")
	assert.Contains(t, fleettest.Must(page.ReadAgent(f.Ctx, f.DB, "a")).Problems[0].Detail, "1h3m")
}
