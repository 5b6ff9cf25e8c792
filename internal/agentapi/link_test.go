package agentapi

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// fakeHost keeps the reports that it takes, and refuses a batch as a host does.
type fakeHost struct {
	API
	away atomic.Bool

	mu      sync.Mutex
	reports []activity.Report
	polls   int
}

func (h *fakeHost) Report(ctx context.Context, batch activity.Batch) (activity.Reply, error) {
	if h.away.Load() {
		return activity.Reply{}, fleet.ErrUnavailable
	}
	reply := activity.Reply{Sidecar: "one"}
	for _, report := range batch.Reports {
		if err := report.Check(); err != nil {
			return reply, err
		}
		if report.Call == "repeated" {
			reply.Nudge = append(reply.Nudge, activity.Nudge{Turn: report.Turn, Text: "try another way"})
		}
	}
	h.mu.Lock()
	h.reports = append(h.reports, batch.Reports...)
	if batch.WaitSeconds > 0 {
		h.polls++
	}
	h.mu.Unlock()
	timing.Sleep(ctx, Seconds(batch.WaitSeconds).Duration())
	return reply, nil
}

func onALink(t *testing.T, test func(*testing.T, *fakeHost, *Link)) {
	faketime.Test(t, func(t *testing.T) {
		h := &fakeHost{}
		link := NewLink(h, slog.New(slog.DiscardHandler))
		defer link.Close()
		test(t, h, link)
	})
}

func TestAFullQueueKeepsEveryEndAndUsage(t *testing.T) {
	onALink(t, func(t *testing.T, h *fakeHost, link *Link) {
		const turns, calls = 20, 100
		text := strings.Repeat("x", 32<<10)
		h.away.Store(true)
		for n := range turns {
			_, turn := link.Begin(t.Context(), activity.Report{Turn: fmt.Sprint(n)})
			turn.Send(activity.Report{Event: activity.EventTool, Call: "open"})
			for i := range calls {
				turn.Send(activity.Report{Event: activity.EventModel, Call: fmt.Sprint(i), Model: "m"})
				turn.Send(activity.Report{Event: activity.EventOutput, Text: &text})
				turn.Send(activity.Report{
					Event: activity.EventResult, Call: fmt.Sprint(i), Text: &text, Usage: fleet.Usage{Output: 1},
				})
			}
			turn.End(activity.Report{})
		}
		synctest.Wait()
		link.mu.Lock()
		assert.LessOrEqual(t, link.queue.size, maxQueued+maxSent)
		link.mu.Unlock()
		h.away.Store(false)
		time.Sleep(time.Second)
		synctest.Wait()

		events, used := map[activity.Event]int{}, int64(0)
		for _, report := range h.reports {
			events[report.Event]++
			used += report.Usage.Output
		}
		assert.EqualValues(t, turns*calls, used)
		assert.Equal(t, []int{turns, turns, turns}, []int{events["start"], events["tool"], events["end"]})
		assert.Less(t, events["output"], turns*calls/4)
	})
}

func TestOneBadReportLosesNoOther(t *testing.T) {
	onALink(t, func(t *testing.T, h *fakeHost, link *Link) {
		h.away.Store(true)
		_, turn := link.Begin(t.Context(), activity.Report{Turn: "t"})
		for _, tokens := range []int64{1, 2, -1, 3} {
			turn.Send(activity.Report{Event: activity.EventResult, Tokens: tokens})
		}
		turn.End(activity.Report{})
		h.away.Store(false)
		time.Sleep(time.Second)
		synctest.Wait()
		var seen []string
		for _, report := range h.reports {
			seen = append(seen, fmt.Sprint(report.Event, " ", report.Tokens))
		}
		assert.Equal(t, []string{"start 0", "result 1", "result 2", "result 0", "result 3", "end 0"}, seen)
	})
}

func TestAllTurnsAndClaimsShareOnePoll(t *testing.T) {
	onALink(t, func(t *testing.T, h *fakeHost, link *Link) {
		for n := range 50 {
			link.Begin(t.Context(), activity.Report{Turn: fmt.Sprint(n)})
			link.WatchClaim(activity.HeldClaim{Task: fmt.Sprint(n)}, func(error) bool { return true })
		}
		time.Sleep(MaxWait / 2)
		synctest.Wait()
		assert.Equal(t, 1, h.polls)
	})
}

func TestANudgeIsThereRightAfterItsResultAndOnlyOnce(t *testing.T) {
	onALink(t, func(t *testing.T, _ *fakeHost, link *Link) {
		_, turn := link.Begin(t.Context(), activity.Report{Turn: "t"})
		turn.Send(activity.Report{Event: activity.EventResult, Call: "repeated"})
		assert.Equal(t, []string{"try another way", ""}, []string{turn.Nudge(), turn.Nudge()})
	})
}

func TestLongTextsAreCutAndStillDiffer(t *testing.T) {
	long := strings.Repeat("é", activity.MaxText)
	report := func(end string) activity.Report {
		return shortened(activity.Report{Text: new("a" + long + end), Arguments: []byte(`{"a":"` + long + end + `"}`)})
	}
	a, b := report("a"), report("b")
	assert.NotEqual(t, *a.Text, *b.Text)
	assert.NotEqual(t, a.Arguments, b.Arguments)
	assert.LessOrEqual(t, len(*a.Text), activity.MaxText)
	assert.True(t, utf8.ValidString(*a.Text) && json.Valid(a.Arguments))
	assert.Equal(t, a, shortened(a), "a report that passes through two clients is cut once")
}
