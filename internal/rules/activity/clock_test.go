package activity_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

func TestEachClockRunsOutJustPastItsLimit(t *testing.T) {
	const s, m, h, never = time.Second, time.Minute, time.Hour, time.Duration(0)
	t0 := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	lively := t0.Add(1000 * h) // keeps the silence clock out of a row
	for name, c := range map[string]struct {
		work                 activity.Work
		stalls, warns, ended time.Duration
	}{
		"silent": {activity.Work{AliveAt: t0, StepAt: t0}, 90 * s, 5 * m, 15 * m},
		"allowed an hour": {activity.Work{AliveAt: t0, StepAt: t0, AllowedFrom: t0, Allowance: h},
			h + 90*s, 65 * m, 75 * m},
		"allowance spent": {activity.Work{AliveAt: t0, AllowedFrom: t0.Add(-2 * h), Allowance: h}, 90 * s, 5 * m, 15 * m},
		"on one step":     {activity.Work{AliveAt: lively, StepAt: t0}, never, h, 2 * h},
		"and one silence": {activity.Work{AliveAt: lively, StepAt: t0, AllowedFrom: lively, Allowance: h},
			never, 2 * h, 3 * h},
		"with a timeout":        {activity.Work{AliveAt: lively, StepAt: t0, HasTimeout: true}, never, h, never},
		"waiting":               {activity.Work{AliveAt: t0, StepAt: t0, Waiting: true}, never, h, never},
		"a direct run":          {activity.Work{StepAt: t0}, never, h, 2 * h},
		"9 repeats":             {activity.Work{Repeats: 9, RepeatingSince: t0}, never, never, never},
		"10 repeats":            {activity.Work{Repeats: 10, RepeatingSince: t0}, 90 * s, never, never},
		"30 repeats":            {activity.Work{Repeats: 30, RepeatingSince: t0}, 90 * s, never, 5 * m},
		"repeats beside a wait": {activity.Work{Repeats: 30, RepeatingSince: t0, Waiting: true}, 90 * s, never, 5 * m},
		"unseen":                {activity.Work{AliveAt: t0, StepAt: t0, Unseen: true}, never, h, 2 * h},
		"unanswered":            {activity.Work{AliveAt: t0, StepAt: t0, Unanswered: true}, 90 * s, 5 * m, never},
	} {
		p := policy.Default()
		turnsTrue := func(what string, at time.Duration, found func(activity.Verdict) bool) {
			after := func(d time.Duration) bool { return found(c.work.Judge(activity.At(t0.Add(d)), p, p.Agent("a"))) }
			if at == never {
				assert.False(t, after(500*h), "%s: %s", name, what)
				return
			}
			assert.False(t, after(at), "%s: %s at the limit", name, what)
			assert.True(t, after(at+time.Millisecond), "%s: %s past the limit", name, what)
		}
		turnsTrue("stalled", c.stalls, activity.Verdict.Stalled)
		turnsTrue("warned of", c.warns, func(v activity.Verdict) bool { return v.Warn != "" })
		turnsTrue("ended", c.ended, func(v activity.Verdict) bool { return v.End != "" })
	}
}
