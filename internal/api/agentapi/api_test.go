package agentapi

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
)

func TestOnlySoManyCallersWait(t *testing.T) {
	api := &API{Stopping: t.Context()}
	api.waiting.Add(maxWaiting)
	never := func() bool { return false }
	refusal := apierror.Explain(api.longPoll(t.Context(), time.Hour, never), nil)
	assert.Equal(t, http.StatusTooManyRequests, refusal.GetStatus())
	assert.Equal(t, "busy", refusal.Code)
	assert.NoError(t, api.longPoll(t.Context(), 0, never), "one that does not wait is still served")
	assert.Equal(t, maxWaiting, api.Waiting())
}
