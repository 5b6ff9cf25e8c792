package api

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestAnOperatorAbortsATurn(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		s := newSite(f.T, f.DB, Options{})
		turns := fleettest.Must(f.Agent("a").OpenTurns(f.Ctx))
		defer turns.Close()
		err := turns.Run(f.Ctx, func(ctx context.Context, turn *heartbeat.Turn) error {
			time.Sleep(6 * time.Second)
			message := refused(f, s.send("POST agents/a/turns/ghost/abort", ""), http.StatusNotFound, "not_found")
			assert.Contains(f, message, turn.ID())
			s.ok("POST agents/a/turns/"+turn.ID()+"/abort", "")
			s.ok("POST agents/a/turns/"+turn.ID()+"/abort", "")
			time.Sleep(3 * time.Second)
			return ctx.Err()
		})
		assert.ErrorIs(f, err, fleet.ErrTurnAborted)
		assert.Len(f, f.Events(fleet.CodeTurnAborted), 1)
	})
}
