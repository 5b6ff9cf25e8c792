package fleetfile_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/config/fleetfile"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

func parse(t testing.TB, text string) *policy.Policy {
	t.Helper()
	p, err := fleetfile.Parse([]byte(text))
	require.NoError(t, err, "%.500s", text)
	return p
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func requireRoundTrip(t testing.TB, p *policy.Policy) {
	t.Helper()
	require.Equal(t, p, parse(t, string(fleetfile.YAML(p))))
	require.Equal(t, p, parse(t, string(p.Document())))
	stored, err := policy.Load(p.Document())
	require.NoError(t, err)
	require.Equal(t, p, stored)
}

func TestParseAsEditorsSave(t *testing.T) {
	want := policy.Default()
	want.BeatInterval, want.InfraThreshold, want.MaxAttempts = 10*time.Second, 45*time.Second, 5
	want.ManualFailback, want.AutoResetFrozen, want.ReassignOnFailover = true, true, true
	want.Agents = map[string]policy.Agent{
		"main": {Standby: []string{}},
		"Ögedei": {
			Standby: []string{"main", "spare"}, Keywords: []string{"deploy", "roll back"}, OnDemand: true,
			Timeout: 1500 * time.Millisecond, Expect: 3 * time.Minute,
			InfraThreshold: time.Minute, FunctionalThreshold: 2 * time.Minute,
			Models: map[string][]string{"simple": {"Haiku"}, "complex": {"opus", "vendor/sonnet"}},
			Role:   "Operations: day, night", Dependencies: []string{"main"}, Produces: []string{"report.md"},
			Unlocks: []string{},
		},
	}
	for _, path := range []string{"testdata/fleet.yaml", "testdata/fleet.json"} {
		text := read(t, path)
		var wide []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			wide = append(wide, byte(unit), byte(unit>>8))
		}
		for _, saved := range []string{
			text, "\uFEFF" + text, "\xff\xfe" + string(wide),
			strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", " \t\n\t\n"),
			strings.ReplaceAll(text, "  ", "\u00a0\u00a0"),
			strings.ReplaceAll(text, ": [", ":\u00a0["), "```yaml\n" + text + "```\n",
		} {
			assert.Equal(t, want, parse(t, saved))
		}
	}
	requireRoundTrip(t, want)
}

func TestSpellingsThatMeanTheSame(t *testing.T) {
	for plain, spellings := range map[string][]string{
		"policy: {}": {
			"{}", "policy:\nagents:", "%YAML 1.2\n---\npolicy: {}", "# note\n%YAML 1.1\n---\npolicy: {}",
			`{"policy": null, "agents": []}`, "---\npolicy:\n  retention:\n---\n",
		},
		"agents: {a: {}, B: {}}": {
			"agents: [a, B]", "agents:\n- a\n- ' B '\n-", "agents: a, B,", "agents:\n  a:\n  B: ~", "{agents: [a, B]}",
			"// note\n{\"agents\": [\"a\", \"B\",],}", "agents: {a: {models: {simple: []}, on_demand: no}, B: {standby: null}}",
		},
		"policy: {beat_interval: 10s, max_attempts: 10, failback: manual, reassign_on_failover: true}": {
			"POLICY: {' Beat_Interval ': 10, max_attempts: '10', failback: ' Manual', reassign_on_failover: 'TRUE'}",
			"policy: {beat_interval: 10 sec, max_attempts: 010, failback: manual, reassign_on_failover: yes}",
			`{"policy": {"beat_interval": 1e1, "max_attempts": 10.0, "failback": "manual", "reassign_on_failover": 1}}`,
		},
		"agents: {a: {standby: [b], keywords: [x, '404'], models: {simple: [M]}}}": {
			"agents: {a: {standby: b, keywords: 'x, 404', models: {Simple: M}}}",
			"agents: {a: {standby: [b, ' b'], keywords: [x, 404, null], models: {simple: [M]}}}",
		},
		"agents: {a: {expect: 1m, keywords: [x]}, b: {expect: 2m, keywords: [x]}, c: {expect: 2m, keywords: [x]}}": {
			"agents:\n  a: &a {expect: 1m, keywords: &k [x]}\n  b: &b {expect: 2m, <<: *a}\n  c: {<<: [*b, *a], keywords: *k}",
			"agents:\n  a: {expect: 1m, keywords: x}\n  b: &b {expect: 2m, keywords: x}\n  c: *b",
		},
	} {
		for _, spelling := range spellings {
			assert.Equal(t, parse(t, plain), parse(t, spelling), spelling)
		}
	}
	assert.Equal(t, policy.Default(), parse(t, "policy: {}"))
}

func TestTimingsThatAgree(t *testing.T) {
	fast := parse(t, "policy: {beat_interval: 200ms, infra_threshold: 1s, functional_threshold: 1s}")
	assert.Equal(t, 200*time.Millisecond, fast.BeatInterval)
	assert.Equal(t, 10*time.Minute, parse(t, "policy: {functional_threshold: 10m}").FunctionalThreshold)
	parse(t, "policy: {functional_threshold: 15m, stuck_warn: 15m, step_warn: 2h}")
	parse(t, "agents: {a: {functional_threshold: 1h}}\npolicy: {stuck_dead: 1h}")
}

func TestYAML(t *testing.T) {
	p := parse(t, `{"agents": {"no": {}, "007": {"standby": "<<", "role": "a: b\n#c", "models": {"review": ["null", "o3"]}}}}`)
	text := string(fleetfile.YAML(p))
	assert.Contains(t, text, "policy:\n  beat_interval: 30s\n  infra_threshold: 2m\n")
	_, agents, _ := strings.Cut(text, "agents:\n")
	assert.Equal(t, `  "007":
    standby: ["<<"]
    models:
      review: ["null", o3]
    role: "a: b\n#c"
  "no": {}
`, agents)
	requireRoundTrip(t, p)
	requireRoundTrip(t, policy.Default())
}

func TestTenThousandAgents(t *testing.T) {
	var text strings.Builder
	text.WriteString("agents:\n  first: &usual {standby: [ops], keywords: [a, b, c], models: {simple: [s], complex: [c, d]}}\n")
	for i := range 10_000 {
		fmt.Fprintf(&text, "  agent-%d: {<<: *usual, timeout_seconds: %d}\n", i, i+1)
	}
	p := parse(t, text.String())
	assert.Len(t, p.Agents, 10_001)
	assert.Equal(t, 10_000*time.Second, p.Agents["agent-9999"].Timeout)
	assert.Equal(t, []string{"c", "d", "s"}, p.Agents["agent-9999"].AllModels())
	assert.Less(t, len(fleetfile.YAML(p)), fleetfile.MaxSize/8)
}

func FuzzParse(f *testing.F) {
	f.Add(read(f, "testdata/fleet.yaml"))
	f.Add(read(f, "testdata/fleet.json"))
	f.Add("agents:\n  a: &a {role: \"\\0\\u2028\", standby: 'x, y'}\n  b: {<<: [*a]}\n---\n")
	f.Add("{agents: ['a', 1, true], policy: {stuck_dead: 3e2}}")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := fleetfile.Parse([]byte(text))
		if err != nil {
			require.ErrorIs(t, err, errs.ErrInvalid)
			return
		}
		requireRoundTrip(t, p)
	})
}
