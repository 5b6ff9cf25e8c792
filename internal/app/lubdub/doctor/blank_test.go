package doctor_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/app/lubdub/doctor"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestTasksThatAreLeftAloneAreShown(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s storetest.Store) {
		f := fleettest.New(t, s.Open(t))
		f.Add("ours")
		f.Write(fleettest.Foreign(driver.Task, "bare", driver.Props{driver.Status: driver.Pending}))
		f.Write(fleettest.Foreign(driver.Task, "blank", driver.Props{driver.Status: driver.Pending, driver.Description: ""}))
		report := doctor.Examine(f.Ctx, doctor.Setup{
			Open:   func() (*fleet.DB, error) { return s.Open(t), nil },
			Roster: func() ([]string, error) { return nil, nil },
			Getenv: func(string) string { return "" },
		})
		assert.Contains(t, faults(t, report),
			"advice tasks: pending tasks with neither a description nor an assigned_to are left alone: bare, blank")
	})
}
