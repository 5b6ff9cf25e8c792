package host_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestAClaimThatIsRepeatedAfterAReleaseGetsANewToken(t *testing.T) {
	onAHost(t, func(h hosted) {
		h.Add("t")
		claim := func() agentapi.Owner {
			return agentapi.Owner{Token: fleettest.Must(h.host.Claim(h.Ctx, "a", agentapi.ClaimRequest{ClaimID: "c"})).Task.Token}
		}
		first := claim()
		assert.Equal(h, first, claim())
		fleettest.Must(h.Op.ChangeTask(h.Ctx, "release", "t"))
		second := claim()
		assert.ErrorIs(h, h.host.Complete(h.Ctx, "t", agentapi.CompleteRequest{Owner: first}), fleet.ErrClaimLost)
		assert.NoError(h, h.host.Complete(h.Ctx, "t", agentapi.CompleteRequest{Owner: second}))
	})
}
