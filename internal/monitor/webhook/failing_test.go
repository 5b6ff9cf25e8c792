package webhook

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func codesOf(in *inbox) (codes []string) {
	accepted, _ := in.take()
	for _, r := range accepted {
		for _, e := range r.Data.Events {
			codes = append(codes, fmt.Sprint(e.Code, " ", e.Change))
		}
	}
	return codes
}

func TestTheOthersHearOfAReceiverThatKeepsRefusing(t *testing.T) {
	for _, mended := range []bool{true, false} {
		bad := newInbox(t)
		onFakeTime(t, func(s scene) {
			bad.answer(http.StatusBadRequest)
			stop := s.run(s.sender(Options{URLs: []string{bad.url}}).Run)
			s.raise("a", fleet.Critical)
			elapse(failingAfter - time.Second)
			assert.Equal(t, []string{"CHECK opened"}, codesOf(s.inbox))
			elapse(2 * maxBackoff)
			accepted, _ := s.take()
			require.Len(t, accepted, 1)
			assert.Equal(t, fleet.CodeAlertsFailing, accepted[0].Data.Events[0].Code)
			assert.Contains(t, string(accepted[0].body), "webhook 1 answered HTTP 400")
			assert.NotContains(t, string(accepted[0].body), "s3cr3t")

			if mended {
				bad.answer(http.StatusOK)
			} else {
				stop()
				s.run(s.sender(Options{}).Run)
			}
			elapse(droppedAfter + 2*maxBackoff)
			assert.Equal(t, []string{"ALERTS_FAILING resolved"}, codesOf(s.inbox))
		})
	}
}

func TestAMonitorThatRestartsInAnOutageTellsOfItsEnd(t *testing.T) {
	onFakeTime(t, func(s scene) {
		for _, pass := range []error{driver.ErrUnavailable, nil, nil} {
			sender := s.sender(Options{})
			stop := s.run(sender.Run)
			settle()
			sender.NotePass(pass)
			elapse(2 * outageAfter)
			stop()
		}
		assert.Equal(t, []string{"STORE_UNAVAILABLE opened", "STORE_UNAVAILABLE resolved"}, codesOf(s.inbox))
	})
}

func TestAProblemThatARestoreTakesAwayIsResolved(t *testing.T) {
	in := newInbox(t)
	live, backup := scene{fleettest.Stopped(t), in}, scene{fleettest.Stopped(t), in}
	sender := live.sender(Options{})
	live.raise("a", fleet.Critical)
	require.NoError(t, sender.Flush(live.Ctx))
	assert.Equal(t, []string{"CHECK opened"}, codesOf(in))

	require.NoError(t, CarryOver(live.Ctx, storeio.From(live.DB), storeio.From(backup.DB)))
	require.NoError(t, backup.sender(Options{}).Flush(backup.Ctx))
	assert.Equal(t, []string{"CHECK resolved"}, codesOf(in), "by a monitor that starts afterwards")

	other := scene{fleettest.Stopped(t), in}
	require.NoError(t, other.sender(Options{}).Flush(other.Ctx))
	sender.receivers[0].store = storeio.From(other.DB)
	require.NoError(t, sender.Flush(other.Ctx))
	assert.Equal(t, []string{"CHECK resolved"}, codesOf(in), "by one that ran through a restore of the server's own")
}

func TestAnAgentsMuteCoversItsTasks(t *testing.T) {
	now := time.Now()
	mutes := []records.Mute{{Subject: "a", From: now, Until: now.Add(time.Hour)}}
	assert.True(t, muted(mutes, fleet.Event{Subject: "t1", Agent: "a"}, now))
	assert.False(t, muted(mutes, fleet.Event{Subject: "t2", Agent: "b"}, now))
}

func TestAPingThatIsIgnoredHasFailed(t *testing.T) {
	for said, fails := range map[string]bool{"OK": false, "OK (not found)": true, "OK (rate limited)": true} {
		service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write([]byte(said))
		}))
		err := fleettest.Must(newPinger(service.URL, slog.Default())).ping(t.Context())
		assert.Equal(t, fails, err != nil, said)
		service.Close()
	}
}

func TestATestMessageReachesEachReceiver(t *testing.T) {
	s, bad := scene{fleettest.Stopped(t), newInbox(t)}, newInbox(t)
	bad.answer(http.StatusNotFound)
	trials := s.sender(Options{URLs: []string{bad.url}, Severity: fleet.Critical}).Test(s.Ctx)
	assert.Contains(t, trials[0].Error, "HTTP 404")
	assert.Equal(t, Trial{Receiver: "webhook 2", Format: JSON}, trials[1])
	assert.Equal(t, []string{"ALERT_TEST action"}, codesOf(s.inbox))
}
