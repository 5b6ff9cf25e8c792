package records_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

func TestWhatCountsBetweenPasses(t *testing.T) {
	const limit = 2 * time.Minute
	for name, row := range map[string]struct {
		interval time.Duration
		steps    []time.Duration // between passes, again and again
		convicts int             // the first pass that does, or 0 for none of 1,000
	}{
		"cron, on time":                {time.Minute, []time.Duration{time.Minute}, 3},
		"cron, with its interval said": {5 * time.Minute, []time.Duration{5 * time.Minute}, 1},
		"cron, slower than it says":    {time.Minute, []time.Duration{5 * time.Minute}, 13},
		"a closed laptop":              {time.Second, []time.Duration{time.Second, 15 * time.Minute}, 0},
	} {
		p, start := policy.Default(), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		var watch records.Watch
		convicts := 0
		for pass, now := 0, start; pass < 1000 && convicts == 0; pass++ {
			records.NewTx(records.View{Now: now, Policy: p}).NotePass(&watch, row.interval)
			if now.After(watch.Gaps.Deadline(start, limit, p.Grace())) {
				convicts = pass
			}
			now = now.Add(row.steps[pass%len(row.steps)])
		}
		assert.Equal(t, row.convicts, convicts, name)
		assert.LessOrEqual(t, len(watch.Gaps), 100, name)
	}
}
