package work

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

func TestWhichFailedCallLeavesWorkUnfinished(t *testing.T) {
	asks, tool := activity.Report{Event: activity.EventModel}, activity.Report{Event: activity.EventTool}
	reply := activity.Report{Event: activity.EventResult, Outcome: activity.OutcomeOK}
	fails, ends := activity.Report{Event: activity.EventRefused, Error: "500"}, activity.Report{Event: activity.EventEnd}
	for name, c := range map[string]struct {
		reports []activity.Report
		want    string
	}{
		"the first":                 {[]activity.Report{asks, fails}, "500"},
		"one in a turn's middle":    {[]activity.Report{asks, reply, tool, asks, fails, ends}, "500"},
		"one that is tried again":   {[]activity.Report{asks, reply, tool, asks, fails, asks, reply}, ""},
		"one after a finished turn": {[]activity.Report{asks, reply, tool, asks, reply, ends, asks, fails}, ""},
	} {
		calls := &modelCalls{watch: &watch{}, turns: map[string]proxiedTurn{}}
		for _, report := range c.reports {
			if report.Event == activity.EventRefused {
				calls.noteFailure(report, time.Minute)
			} else {
				calls.note(report)
			}
		}
		assert.Equal(t, c.want, calls.unfinished, name)
	}
}
