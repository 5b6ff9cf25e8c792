package failover_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

func TestAnotherProgramsTaskWithNeitherTextNorAssigneeIsLeftAlone(t *testing.T) {
	fleettest.OnRealStores(t, func(f *fleettest.Fleet) {
		f.Write(fleettest.Foreign(driver.Task, "bare", driver.Props{driver.Status: driver.Pending}))
		for id, text := range map[string]string{"held": "", "held, with text": "do it"} {
			f.Write(fleettest.Foreign(driver.Task, id, driver.Props{driver.Status: driver.InProgress, driver.Description: text}))
			fleettest.Must(f.Op.ChangeTask(f.Ctx, failover.Release, id))
		}
		assert.Equal(f, "held, with text", f.Claim("main").ID)
		f.NothingFor("main")
		assert.Nil(f, f.Task("bare").Own, "nothing was written to it")

		f.Write(driver.Change{Kind: driver.Task, Key: "bare", Set: driver.Props{driver.Description: "do it"}})
		f.Store.Advance(5 * time.Second)
		assert.Equal(f, "bare", f.Claim("main").ID)
	})
}
