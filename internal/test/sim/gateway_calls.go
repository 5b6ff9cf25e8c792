package sim

import (
	"fmt"
	"slices"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// style is a way of stepping, polling or looping that a real agent has, and that looks like one of the others.
type style struct {
	name, does string
	nth        func(n int) (command, result string, fails bool)
}

var styles = []style{
	{"imports-rows", steps, func(n int) (string, string, bool) { return fmt.Sprint("import --row ", n), "ok", false }},
	{"reads-a-counter", steps, func(n int) (string, string, bool) { return "status", fmt.Sprint(n, " files copied"), false }},
	{"edits-and-tests", steps, func(n int) (string, string, bool) {
		return []string{fmt.Sprint("edit ", n), "build", "vet", "test"}[n%4], "done", n%4 == 3
	}},
	{"awaits-checks", polls, func(n int) (string, string, bool) {
		return "sleep 15; checks", fmt.Sprintf("pending for %ds", 15*n), true
	}},
	{"retests", loops, func(n int) (string, string, bool) { return "test", fmt.Sprintf("1 failed in 0.%ds", n), true }},
	{"drifts", loops, func(n int) (string, string, bool) {
		return fmt.Sprint("serve --port ", 8000+n), fmt.Sprintf("12:00:%02d port %d is forbidden", n%60, 8000+n), true
	}},
}

// takeStyle lets a story name a style in place of what a turn does.
func (t *turn) takeStyle() {
	if i := slices.IndexFunc(styles, func(s style) bool { return s.name == t.does }); i >= 0 {
		t.does, t.style = styles[i].does, &styles[i]
	}
}

// pickStyle gives a turn one of the styles of what it does, or leaves it with digests.
func (t *turn) pickStyle(roll int) {
	fitting := slices.DeleteFunc(slices.Clone(styles), func(s style) bool { return s.does != t.does })
	if i := roll % (len(fitting) + 1); i < len(fitting) {
		t.style = &fitting[i]
	}
}

// tell puts the facts of the nth call in place of the digests.
func (s *style) tell(n int, begin, end *activity.Report) {
	command, result, fails := s.nth(n)
	begin.Digest, begin.Arguments = "", fmt.Appendf(nil, `{"command": %q}`, command)
	end.Digest, end.Text = "", &result
	if fails {
		end.Outcome = activity.OutcomeError
	}
}
