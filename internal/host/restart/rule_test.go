package restart

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestReason(t *testing.T) {
	const sec, hour = time.Second, time.Hour
	const (
		probe   = "has failed its probe for over 2m"
		lost    = "lost its work as hung, and has shown no life since"
		aborted = "was told to abort a turn, and has shown no life since"
	)
	limits := Limits{Infra: 120 * sec, Functional: 90 * sec, StuckDead: 900 * sec}
	for name, c := range map[string]struct {
		change func(*Signs)
		want   string
	}{
		"a quiet process":                  {func(*Signs) {}, ""},
		"a probe at its limit":             {func(s *Signs) { s.ProbeFailed = 120 * sec }, ""},
		"a probe past its limit":           {func(s *Signs) { s.ProbeFailed = 121 * sec }, probe},
		"frozen in a long tool call":       {func(s *Signs) { s.ProbeFailed, s.Working = hour, true }, probe},
		"a failing probe, and progress":    {func(s *Signs) { s.ProbeFailed, s.Advanced = hour, 90*sec }, ""},
		"a failing probe, after a break":   {func(s *Signs) { s.ProbeFailed, s.Watched = hour, 120*sec }, ""},
		"listening at its limit":           {func(s *Signs) { s.Listened = 900 * sec }, ""},
		"listening past its limit":         {func(s *Signs) { s.Listened = 901 * sec }, "has not listened for over 15m"},
		"not listening, and progress":      {func(s *Signs) { s.Listened, s.Advanced = hour, 0 }, ""},
		"lost work at its limit":           {func(s *Signs) { s.Lost = 90 * sec }, ""},
		"lost work past its limit":         {func(s *Signs) { s.Lost = 91 * sec }, lost},
		"lost work beside a quiet build":   {func(s *Signs) { s.Lost, s.Working = hour, true }, ""},
		"lost work, after a break":         {func(s *Signs) { s.Lost, s.Watched = hour, 90*sec }, ""},
		"an abort that is ignored":         {func(s *Signs) { s.Aborted = 91 * sec }, aborted},
		"an abort while others are served": {func(s *Signs) { s.Aborted, s.Listened = hour, 20*sec }, ""},
	} {
		signs := Signs{Watched: 2 * hour, ProbeFailed: Never, Lost: Never, Aborted: Never, Listened: Never, Advanced: Never}
		c.change(&signs)
		assert.Equal(t, c.want, Reason(signs, limits), name)
	}
}

func TestPausesGrowUntilAProcessLasts(t *testing.T) {
	var streak Streak
	var pauses []string
	for _, minutes := range []time.Duration{20, 20, 20, 20, 20, 20, 61, 20} {
		pauses = append(pauses, streak.Pause(minutes*time.Minute).String())
	}
	assert.Equal(t, []string{"0s", "10s", "30s", "2m0s", "5m0s", "5m0s", "0s", "10s"}, pauses)
}
