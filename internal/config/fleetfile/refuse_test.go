package fleetfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/config/fleetfile"
)

type refusal struct{ text, want string }

func assertRefused(t *testing.T, cases []refusal) {
	t.Helper()
	for _, c := range cases {
		_, err := fleetfile.Parse([]byte(c.text))
		require.ErrorIs(t, err, errs.ErrInvalid, "%.200s", c.text)
		assert.ErrorContains(t, err, c.want)
		assert.Less(t, len(err.Error()), 600)
	}
}

func TestRefusesKeys(t *testing.T) {
	assertRefused(t, []refusal{
		{"policy:\n  beat_intreval: 1s", `line 2: unknown key "beat_intreval" in policy; did you mean "beat_interval"?`},
		{"{\n\"agents\": {\"a\": {\n\"timeout\": 3}}}",
			`line 3: unknown key "timeout" in agents.a; did you mean "timeout_seconds"?`},
		{"agents:\n  main: {standby: [spare, Ops]}\n  ops: {}",
			`line 2: agents.main.standby: "Ops" is not declared; did you mean "ops"?`},
		{"agnets:", `line 1: unknown key "agnets" in the fleet file; did you mean "agents"?`},
		{"policy:\nstuck_warn: 1m", "it belongs under `policy:`"},
		{"policy:\n  standby: ops", "it belongs under an agent's name"},
		{"policy:\n  agents: [a]", "it belongs at the top level"},
		{"agents: {a: {models: {huge: x}}}", `"huge" in agents.a.models; use one of: simple, medium, complex, review`},
		{"policy:\n  retention: 1d\n  Retention: 2d", "line 3: policy.retention is also set on line 2"},
		{"{\"agents\": {\"a\": {},\n\"a \": {}}}", "line 2: agents.a is also named on line 1"},
		{"agents:\n  main:\n  Any:", `line 3: agents: "Any" stands for the shared pool`},
		{`{"` + strings.Repeat("k", 5000) + `": 1}`, "unknown key"},
	})
}

func TestRefusesValues(t *testing.T) {
	assertRefused(t, []refusal{
		{"policy:\n  beat_interval: 0", `line 2: policy.beat_interval: "0" is not above zero`},
		{"policy: {retention: -1h}", `policy.retention: "-1h" is not above zero`},
		{"policy: {retention: '1,5'}", `"1,5" is not a duration`},
		{"policy: {retention: [1h]}", "found a list"},
		{"policy: {max_attempts: 2.5}", `"2.5" is not a count`},
		{"policy: {failback: true}", "write auto or manual"},
		{"agents: {a: {on_demand: maybe}}", "write true or false"},
		{"agents:\n  a:\n    standby: [b, a]", "line 3: agents.a.standby: an agent cannot stand by for itself"},
		{"agents: {a: {standby: any}}", "shared pool"},
		{"agents: {a: {models: [opus]}}", "agents.a.models needs lines of the form `key: value`, with these keys: simple,"},
		{"agents:\n  - name: a", "line 2: agents: a list holds only names"},
		{"agents:\n  main\n  ops", `"main ops" could be one name or several`},
	})
}

func TestRefusesContradictions(t *testing.T) {
	assertRefused(t, []refusal{
		{"policy:\n  beat_interval: 2m",
			"line 2: policy.beat_interval (2m, line 2) must be below policy.infra_threshold (2m, the default)"},
		{"policy:\n  beat_interval: 5\n  functional_threshold: 5", "line 3: policy.beat_interval (5s, line 2) must be below"},
		{"policy: {stuck_warn: 16m}", "must not exceed policy.stuck_dead (15m, the default)"},
		{"policy: {functional_threshold: 16m}", "policy.functional_threshold (16m, line 1) must not exceed"},
		{"policy: {step_release: 59m}", "policy.step_warn (1h, the default) must not exceed policy.step_release"},
		{"agents:\n  a: {infra_threshold: 30}", "must be below agents.a.infra_threshold (30s, line 2)"},
		{"agents:\n  a: {functional_threshold: 30}", "must be below agents.a.functional_threshold"},
		{"agents:\n  a: {functional_threshold: 1h}", "line 2: agents.a.functional_threshold (1h, line 2) must not exceed"},
	})
}

func TestRefusesBrokenFiles(t *testing.T) {
	assertRefused(t, []refusal{
		{"", "is empty"},
		{"# nothing\n---\n", "is empty"},
		{"just words", "line 1: the fleet file needs lines of the form"},
		{"policy: {}\n---\nagents: [a]", "line 2: a second YAML document"},
		{"{\"agents\": {\"a\": {}\n\"b\": {}}}", "line 2: not valid JSON; expected a comma"},
		{"policy:\n\tretention: 1d", "line 2: YAML cannot be indented with tabs"},
		{"policy:\n  retention: 1d\n    failback: auto", "line 3: not valid YAML"},
		{"policy:\n\x1a", "line 2: found the control character"},
		{"agents:\n  \xd6gedei:", "line 2: this is not UTF-8"},
		{"agents:\n  a: *b", "line 2: the alias *b has no anchor"},
		{"agents: !include more.yaml", `the YAML tag "!include" is not supported`},
		{"agents: {{ names }}", "a key has to be text"},
		{"agents: {<<: a}", "<< merges only sections"},
	})
}

func TestRefusesBombs(t *testing.T) {
	bomb := func(first, format string) string {
		text := "a0: &a0 " + first + "\n"
		for i := range 60 {
			text += fmt.Sprintf("a%d: &a%[1]d "+format+"\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
		}
		return text
	}
	assertRefused(t, []refusal{
		{bomb("[x]", "[%s]"), "aliases expand the file"},
		{bomb("{x: 1}", "{<<: [%s]}"), "aliases expand the file"},
		{"- &a " + strings.Repeat("x", 1<<16) + strings.Repeat("\n- *a", 300), "aliases expand the file"},
		{"agents: &a {b: *a}", "inside its own anchor"},
		{"agents: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "more than 100 levels"},
		{"agents: " + strings.Repeat("[", 20_000), "max depth"},
		{`{"agents": ` + strings.Repeat("[", 20_000), "more than 100 levels"},
		{"agents: [" + strings.Repeat("a,", 1_000_000), "more than 1000000 values"},
		{strings.Repeat(" ", fleetfile.MaxSize+1), "the limit is 16777216"},
	})
}
