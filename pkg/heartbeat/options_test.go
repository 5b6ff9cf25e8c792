package heartbeat_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestAnOptionThatWouldHaveNoEffectIsRefused(t *testing.T) {
	f := fleettest.Stopped(t)
	for name, option := range map[string]heartbeat.Option{
		"WithExpect": heartbeat.WithExpect(time.Minute), "WithTier": heartbeat.WithTier("simple"),
	} {
		_, err := heartbeat.NewWriter(f.DB, []string{"main"}, option)
		assert.ErrorIs(t, err, fleet.ErrInvalid)
		assert.ErrorContains(t, err, name+" does not apply to a Writer")
	}
	for name, option := range map[string]heartbeat.Option{
		"WithProbe": heartbeat.WithProbe(heartbeat.TCPProbe("")), "WithRelease": heartbeat.WithRelease("v1"),
		"WithProcess": heartbeat.WithProcess("web-1", 12),
	} {
		assert.NoError(t, f.Agent("main", option).Beat(f.Ctx), "%s is for the Writer that Work runs", name)
		err := f.Agent("main", option, heartbeat.WithInstance("i")).Beat(f.Ctx)
		assert.ErrorIs(t, err, fleet.ErrInvalid)
		assert.ErrorContains(t, err, name+" does not apply to an Agent")
	}
	asksNothing := f.Agent("main", heartbeat.WithInstance("i"), heartbeat.WithRelease(""), heartbeat.WithProbe(nil))
	assert.NoError(t, asksNothing.Beat(f.Ctx))
}
