package webhook

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestAReceiverThatWasDownGetsEveryEventInOrder(t *testing.T) {
	onFakeTime(t, func(s scene) {
		stop := s.run(s.sender(Options{}).Run)
		s.answer(http.StatusTooManyRequests)
		want := s.act("first")
		elapse(5 * time.Minute)
		want = append(want, s.act(taskIDs(2*maxEvents+7)...)...)
		s.raise("a", fleet.Critical)
		s.resolve("a")
		want = append(want, "opened a critical", "resolved a critical")
		stop()
		_, refused := s.take()
		assert.InDelta(t, 11, len(refused), 3, "it backs off")

		s.run(s.sender(Options{}).Run) // a restart
		settle()
		s.answer(http.StatusOK)
		elapse(time.Minute)
		accepted, _ := s.take()
		assert.Equal(t, want, eventsOf(accepted))
		for _, try := range refused {
			assert.Equal(t, accepted[0].id(), try.id())
			assert.Equal(t, accepted[0].body, try.body)
		}
	})
}

func TestSeveralMonitorsSendEachEventOnce(t *testing.T) {
	onFakeTime(t, func(s scene) {
		for range 3 {
			s.run(s.sender(Options{}).Run)
		}
		var want []string
		for _, subject := range taskIDs(12) {
			want = append(want, s.act(subject)...)
			elapse(2500 * time.Millisecond)
		}
		settle()
		accepted, _ := s.take()
		assert.Equal(t, want, eventsOf(accepted))
		assert.Greater(t, len(accepted), 1, "a steady stream does not settle for ever")
	})
}

func TestAMessageOutlivesTheMonitorThatWasSendingIt(t *testing.T) {
	onFakeTime(t, func(s scene) {
		// It sends, and is then cut off from the store with the lease in its hands.
		doomed := s.sender(Options{AfterSend: func(error) { s.Store.FailWith(fleettest.ErrAway) }})
		s.act("first")
		require.ErrorIs(t, doomed.Flush(s.Ctx), fleet.ErrUnavailable)
		s.Store.FailWith(nil)
		first, _ := s.take()

		s.act("second")
		s.run(s.sender(Options{}).Run)
		elapse(lease - time.Second)
		assert.Empty(t, s.heard())
		settle()
		again, _ := s.take()
		require.Equal(t, []string{"action first critical", "action second critical"}, eventsOf(again))
		assert.Equal(t, first[0].id(), again[0].id())
		assert.NotEqual(t, again[0].id(), again[1].id())
	})
}

func TestOneReceiverDoesNotHoldUpAnother(t *testing.T) {
	broken := newInbox(t)
	broken.answer(http.StatusFound)
	onFakeTime(t, func(s scene) {
		s.run(s.sender(Options{URLs: []string{broken.url, s.url}}).Run)
		want := s.act("t")
		settle()
		assert.Equal(t, want, s.heard())
		_, refused := broken.take()
		assert.Greater(t, len(refused), 1, "a redirect is not a delivery")
	})
}

func TestANewReceiverStartsAtThePresentAndWhatIsOpen(t *testing.T) {
	onFakeTime(t, func(s scene) {
		s.act("history")
		s.raise("over", fleet.Critical)
		s.resolve("over")
		s.raise("open", fleet.Warning)
		elapse(time.Second)
		sender := s.sender(Options{})
		s.act("first-pass")
		elapse(time.Minute) // it could not reach the store until now
		s.run(sender.Run)
		settle()
		assert.Equal(t, []string{"action first-pass critical", "opened open warning"}, s.heard())
	})
}

func TestFlushKeepsWhatItCannotDeliver(t *testing.T) {
	storetest.Any(t, func(t *testing.T, store storetest.Store) {
		s := scene{fleettest.New(t, store.Open(t)), newInbox(t)}
		sender := s.sender(Options{})
		s.raise("a", fleet.Critical)
		s.answer(http.StatusInternalServerError)
		err := sender.Flush(s.Ctx)
		require.ErrorContains(t, err, "webhook 1 answered HTTP 500")

		stored, err := storeio.Backend(s.DB).Load(s.Ctx, driver.Select{Kind: driver.Receiver})
		require.NoError(t, err)
		require.Len(t, stored.Records[0], 1)
		assert.NotContains(t, fmt.Sprint(stored.Records), "s3cr3t")

		s.answer(http.StatusOK)
		s.resolve("a")
		for range 2 {
			require.NoError(t, s.sender(Options{}).Flush(s.Ctx))
		}
		assert.Equal(t, []string{"opened a critical", "resolved a critical"}, s.heard())
	})
}

func TestALongOutageOfTheStoreIsAnnouncedAndResolved(t *testing.T) {
	onFakeTime(t, func(s scene) {
		sender := s.sender(Options{})
		s.run(sender.Run)
		outage := func(d time.Duration) (during []string) {
			s.Store.FailWith(fleettest.ErrAway)
			sender.NotePass(fleettest.ErrAway)
			elapse(d)
			during = s.heard()
			s.Store.FailWith(nil)
			sender.NotePass(nil)
			settle()
			return during
		}
		assert.Empty(t, outage(outageAfter-time.Second))
		assert.Empty(t, s.heard())
		assert.Equal(t, []string{"opened fleet critical"}, outage(3*outageAfter))
		assert.Equal(t, []string{"resolved fleet critical"}, s.heard())

		fleettest.Must(s.Op.Mute(s.Ctx, failover.All, time.Hour))
		settle()
		assert.Empty(t, outage(2*outageAfter), "planned work on the store can be muted")
		assert.Empty(t, s.heard())
	})
}

func TestPingsFollowOnlyRecentGoodPasses(t *testing.T) {
	onFakeTime(t, func(s scene) {
		pinger := fleettest.Must(New(s.DB, Options{Ping: s.url}))
		passes := func(n int, err error) int {
			for range n {
				pinger.NotePass(err)
				elapse(1100 * time.Millisecond)
			}
			pings, _ := s.take()
			return len(pings)
		}
		s.run(pinger.Run)
		assert.Equal(t, 3, passes(50, nil))
		assert.Zero(t, passes(100, errors.New("failed")))
		assert.Equal(t, 1, passes(1, nil))
	})
}
