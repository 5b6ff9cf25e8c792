package webhook

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const noticeHeard = "action fleet critical"

func (in *inbox) refuse(word string, status int) {
	in.answerBy(func(r request, _ http.ResponseWriter) int {
		if bytes.Contains(r.body, []byte(word)) {
			return status
		}
		return http.StatusOK
	})
}

func TestARefusedDetailIsLeftOutAndTheReasonLogged(t *testing.T) {
	storetest.Any(t, func(t *testing.T, store storetest.Store) {
		s := scene{fleettest.New(t, store.Open(t)), newInbox(t)}
		var log strings.Builder
		sender := s.sender(Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		s.refuse("released", http.StatusBadRequest)
		want := s.act("a", "b")
		require.NoError(t, sender.Flush(s.Ctx))
		accepted, refused := s.take()
		require.Equal(t, want, eventsOf(accepted))
		assert.NotEqual(t, refused[0].id(), accepted[0].id())
		assert.Contains(t, log.String(), "HTTP 400: said no to its path")
		assert.NotContains(t, log.String(), "s3cr3t")
	})
}

func TestAnEventThatIsAlwaysRefusedBlocksNoOther(t *testing.T) {
	for _, status := range []int{400, 403, 500} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			onFakeTime(t, func(s scene) {
				s.run(s.sender(Options{}).Run)
				s.refuse("poison", status)
				want := s.act("a", "b", "poison", "c")
				settle()
				want = append(want, s.act("later")...)
				elapse(2 * time.Minute)
				heard := s.heard()
				assert.Contains(t, heard, noticeHeard)
				heard = slices.DeleteFunc(heard, func(e string) bool { return e == noticeHeard })
				assert.Equal(t, slices.Delete(want, 2, 3), heard)
			})
		})
	}
}

func TestAReceiverThatRefusedEverythingLosesNothing(t *testing.T) {
	for _, status := range []int{400, 502} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			onFakeTime(t, func(s scene) {
				s.run(s.sender(Options{}).Run)
				s.answer(status)
				want := s.act("a", "b", "c")
				elapse(10 * time.Minute)
				want = append(want, s.act("later")...)
				s.answer(http.StatusOK)
				elapse(2 * time.Minute)
				accepted, refused := s.take()
				require.Equal(t, want, eventsOf(accepted))
				assert.Equal(t, []any{refused[0].id(), refused[0].body}, []any{accepted[0].id(), accepted[0].body})
				assert.Less(t, len(refused), 80, "it backs off")
			})
		})
	}
}

func TestAReceiverThatIsBackForOneRequestLosesNothing(t *testing.T) {
	onFakeTime(t, func(s scene) {
		var wasBack atomic.Bool
		s.answerBy(func(r request, _ http.ResponseWriter) int {
			if bytes.Contains(r.body, []byte(codeAlertRefused)) && !wasBack.Swap(true) {
				return http.StatusOK
			}
			return http.StatusServiceUnavailable
		})
		s.run(s.sender(Options{}).Run)
		want := s.act("a", "b")
		elapse(10 * time.Minute)
		s.answer(http.StatusOK)
		elapse(2 * time.Minute)
		assert.Equal(t, append([]string{noticeHeard}, want...), s.heard())
	})
}

func TestEveryMonitorHonoursRetryAfter(t *testing.T) {
	onFakeTime(t, func(s scene) {
		s.run(s.sender(Options{}).Run)
		s.run(s.sender(Options{}).Run)
		s.answerBy(func(_ request, w http.ResponseWriter) int {
			w.Header().Set("Retry-After", "300")
			return http.StatusTooManyRequests
		})
		want := s.act("t")
		settle()
		s.answer(http.StatusOK)
		elapse(290 * time.Second)
		accepted, refused := s.take()
		assert.Equal(t, []int{0, 1}, []int{len(accepted), len(refused)})
		settle()
		assert.Equal(t, want, s.heard())
	})
}

func TestRetryAfter(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "NaN": 0, "7": 7 * time.Second, "0.5": time.Second / 2, "99999999999999999999": maxRest,
		"Sun, 01 Mar 2026 10:02:00 GMT": 2 * time.Minute, "Sun, 01 Mar 2026 09:00:00 GMT": 0,
	} {
		header := http.Header{"Retry-After": {value}, "Date": {"Sun, 01 Mar 2026 10:00:00 GMT"}}
		assert.Equal(t, want, retryAfter(header, time.Now()), value)
	}
}

func TestOnlyAbandonedReceiversArePruned(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		kept, gone := scene{f, newInbox(t)}, scene{f, newInbox(t)}
		f.OK(gone.sender(Options{}).AfterOnePass(f.Ctx, nil))
		sender := kept.sender(Options{})
		keysAfter := func(d time.Duration) (keys []string) {
			f.Store.Advance(d)
			f.OK(sender.prune(f.Ctx))
			var all []records.Receiver
			fleettest.Must(storeio.From(f.DB).Read(f.Ctx, records.Where(&all)))
			for _, r := range all {
				keys = append(keys, r.Key)
			}
			return keys
		}
		f.OK(sender.Flush(f.Ctx))
		assert.Len(f, keysAfter(storeio.From(f.DB).Policy().Retention-time.Hour), 2)
		assert.Equal(f, []string{sender.receivers[0].to.key()}, keysAfter(2*time.Hour))
	})
}

func TestAlertsLinkToTheirPage(t *testing.T) {
	site := fleettest.Must(newDashboard("https://example.com/ops/"))
	for want, e := range map[string]fleet.Event{
		"#/agents/a%20b%2F%40%26%C3%A9": {Code: fleet.CodeAgentDead, Subject: "a b/@&é"},
		"#/tasks/t%231":                 {Code: fleet.CodeTaskOrphan, Subject: "t#1", Agent: "a"},
		"":                              {Code: fleet.CodeCheck, Subject: "disk"},
	} {
		m := newMessage("a store", time.Now(), e)
		assert.Contains(t, string(encode(m.alert(site).payload)), `"url":"https://example.com/ops/`+want+`"`)
		assert.Contains(t, string(slack(m.alert(site), "", nil)), `\nOpen: https://example.com/ops/`+want+`\n`)
		assert.NotContains(t, string(encode(m.alert("").payload)), `"url"`)
	}
}

func TestAlertsAreMaskedBeforeTheyAreCut(t *testing.T) {
	const key = "made-up-0123456789abcdef"
	t.Setenv("VENDOR_API_KEY", key)
	body :=
		string(encode(newMessage("a store", time.Now(), fleet.Event{
			Detail: key + strings.Repeat(" ", 985) + key,
		}).alert("").payload))
	assert.Contains(t, body, "VENDOR_API_KEY")
	assert.NotContains(t, body, "made-up")
}
