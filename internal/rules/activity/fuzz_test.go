package activity_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
)

func FuzzACallEqualsItself(f *testing.F) {
	for _, seed := range []string{"", "1", "12:", "0x", "5 µ", "pid ", "/tmp/", `{"time":`, "1m2.", "\xff-", uuidOf(1)[:35]} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, text string, fails bool) {
		s := newScene()
		s.policy.LoopNudge = 1
		for range 2 {
			s.tell(report{Event: "output", Text: &text},
				report{Event: "tool", Tool: text, Arguments: json.RawMessage("[" + text + "]")},
				report{Event: "result", Text: &text, Outcome: map[bool]string{true: "error"}[fails]})
		}
		assert.Len(t, s.nudges, 1)
	})
}
