package roster_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/config/roster"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
)

const config = "openclaw.json"

type files map[string]string

func (f files) write(t *testing.T, folder string) string {
	t.Helper()
	for name, text := range f {
		path := filepath.Join(folder, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return folder
}

func (f files) roster(t *testing.T) ([]string, error) {
	t.Helper()
	env := environment{"LEAD": "Scout", "PART": "a", "TOKEN": "hunter2,hunter2", "LONG": strings.Repeat("x", 5000)}
	return roster.OpenClaw(f.write(t, filepath.Join(t.TempDir(), "config")), env.get)
}

type environment map[string]string

func (e environment) get(name string) string { return e[name] }

// chain nests includes to the given depth, each file including the next several times.
func chain(depth, times int) files {
	f, name := files{}, config
	for i := range depth {
		next := fmt.Sprint("level", i)
		f[name], name = "{$include: ["+strings.Repeat("'"+next+"',", times)+"]}", next
	}
	f[name] = "{agents: {entries: {deep: {}}}}"
	return f
}

func TestOpenClaw(t *testing.T) {
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"entries": {files{config: `/** See https://example.com/docs. */
			{port: 0x4965, auth: {token: '${UNSET}'},
			agents: {entries: {zed: {}, ' Ops ': {name: "Tömör",}, ops: {},},},}`}, "zed ops"},
		"list":         {files{config: `{"agents": {"list": [{"id": " Zed"}, {"id": "ops"}, {"id": "OPS"}]}}`}, "zed ops"},
		"list of one":  {files{config: `{agents: {list: {id: 'solo'}}}`}, "solo"},
		"entries win":  {files{config: `{agents: {entries: {new: {}}, list: [{id: 'old'}]}}`}, "new"},
		"neither":      {files{config: `{agents: {defaults: {}}}`}, "main"},
		"none":         {files{config: `{agents: {entries: {}}}`}, "main"},
		"repeated key": {files{config: `{agents: {entries: {a: {}}, entries: {b: {}}}}`}, "b"},
		"variables":    {files{config: `{agents: {list: [{id: '${LEAD}-1'}, {id: '${lead}'}]}}`}, "scout-1 lead"},
		"the env block": {files{config: `{env: {A: 'x', vars: {B: 'y', LEAD: 'z'}},
			agents: {list: [{id: '${A}'}, {id: '${B}'}, {id: '${LEAD}'}]}}`}, "x y scout"},
		"spelt as the gateway does": {files{
			config: `{agents: {list: [{id: 'Code Reviewer'}, {id: 'ops.v2'}, {id: 'a-'}, {id: '-b!'}, {id: '助手'}]}}`},
			"code-reviewer ops-v2 a- b main"},
		"Windows": {files{config: "\uFEFF// note\r\n{agents: {entries: {a: {}}}}\r\n"}, "a"},
		"UTF-16": {files{config: "\xff\xfe" + strings.Join(strings.Split("{agents:{entries:{a:{}}}}", ""), "\x00") +
			"\x00"}, "a"},
		"ten levels": {chain(10, 1), "deep"},
		"relative to the includer": {files{
			config: `{agents: {$include: './sub/${PART}'}}`, "sub/a": `{entries: {$include: '../b'}}`, "b": `{x: {}}`}, "x"},
		"objects merge": {files{
			config: `{agents: {entries: {own: {}}, $include: ['a', 'b', 'a']}}`, "a": `{entries: {x: {}}}`,
			"b": `{entries: {y: {}}}`}, "x y own"},
		"lists join": {files{
			config: `{agents: {$include: ['a', 'b']}}`, "a": `{list: [{id: 'x'}]}`, "b": `{list: [{id: 'y'}]}`}, "x y"},
		"later files and own keys win": {files{
			config: `{agents: {list: [{$include: ['a', 'b']}, {id: 'own', $include: 'a'}]}}`, "a": `{id: 'x'}`, "b": `{id: 'y'}`},
			"y own"},
		"an included list": {files{config: `{agents: {list: {$include: 'a'}}}`, "a": `[{id: 'x'}]`}, "x"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := c.files.roster(t)
			require.NoError(t, err)
			assert.Equal(t, strings.Fields(c.want), got)
		})
	}
}

func TestOpenClawRefusesWithoutQuotingSecrets(t *testing.T) {
	large := "{}" + strings.Repeat(" ", 1<<20)
	for _, c := range []struct {
		files files
		want  string
	}{
		{files{"other": "{}"}, "cannot read"},
		{files{config: ""}, "openclaw.json: line 1: the file is empty"},
		{files{config: "{\ntoken: hunter2}"}, "openclaw.json: line 2: not valid JSON"},
		{files{config: "{\ntoken: 'hunter2\xff'}"}, "openclaw.json: line 2: this is not UTF-8"},
		{files{config: "'hunter2'"}, "not an OpenClaw configuration"},
		{files{config: "{agents: ['hunter2']}"}, "agents is not an object"},
		{files{config: "{agents: {entries: 'hunter2'}}"}, "agents.entries is not an object"},
		{files{config: "{agents: {list: [\n{name: 'hunter2'}]}}"}, "line 2: an agent in agents.list has no id"},
		{files{config: "{agents: {list: [{id: 'Any'}]}}"}, "cannot use this agent id"},
		{files{config: "{agents: {defaults: {},\nhunter2: {}}}"}, "line 2: OpenClaw takes no agent straight under agents"},
		{files{config: "{agents: {list: [{id: '${UNSET}'}]}}"}, "the variable UNSET is not set"},
		{files{config: "{agents: {list: [{id: '${LONG}'}]}}"}, "makes this text too long"},
		{files{config: "{agents: {$include: 'part'}}", "part": "{entries: {\n\nany: {}}}"}, "part: line 3: lubdub cannot use"},
		{files{config: "{\n$include: '${TOKEN}'}"}, `line 2: the included "${TOKEN}" is not a file`},
		{files{config: "{$include: '.'}"}, "is not a file"},
		{files{config: "{$include: [1]}"}, "$include needs a path"},
		{files{config: "{$include: 'a', b: 1}", "a": "[]"}, "has keys beside it"},
		{files{config: "{$include: '../config2/a'}", "../config2/a": "{}"}, "is outside"},
		{files{config: "{$include: 'a'}", "a": "{x: {$include: 'openclaw.json'}}"}, "makes a cycle"},
		{files{config: strings.Repeat("{a:", 100_000)}, "more than 100 levels"},
		{files{config: "{$include: 'a'}", "a": large + large}, "over the limit of 2097152 bytes"},
		{files{config: "{$include: [" + strings.Repeat("'a',", 100) + "]}", "a": large}, "includes add up"},
		{chain(11, 1), "more than 10 levels"},
		{chain(10, 20), "includes add up"},
	} {
		_, err := c.files.roster(t)
		require.ErrorIs(t, err, errs.ErrInvalid, c.want)
		assert.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestIncludesThroughLinks(t *testing.T) {
	const part = "{agents: {entries: {x: {}}}}"
	top := files{"real/inner": part, "outer": part}.write(t, t.TempDir())
	for link, target := range map[string]string{"home": "real", "real/in": "real/inner", "real/out": "outer", "real/up": "."} {
		if err := os.Symlink(filepath.Join(top, target), filepath.Join(top, link)); err != nil {
			t.Skip("no symbolic links here:", err)
		}
	}
	for include, allowed := range map[string]bool{
		"in": true, filepath.Join(top, "home", "inner"): true,
		"out": false, "up/outer": false, filepath.Join(top, "outer"): false,
	} {
		home := files{config: fmt.Sprintf("{$include: %q}", include)}.write(t, filepath.Join(top, "home"))
		got, err := roster.OpenClaw(filepath.Join(home, config), environment{}.get)
		if allowed {
			require.NoError(t, err)
			assert.Equal(t, []string{"x"}, got)
		} else {
			assert.ErrorContains(t, err, "is outside")
		}
	}
}

func TestAutoFindsTheFileThatOpenClawReads(t *testing.T) {
	const old, current = ".clawdbot/clawdbot.json", ".openclaw/openclaw.json"
	for _, c := range []struct {
		env   environment
		files files
		want  string
	}{
		{environment{"OPENCLAW_CONFIG_PATH": " "}, nil, current},
		{environment{}, files{old: "", ".openclaw/other": ""}, old},
		{environment{}, files{old: "", current: ""}, current},
		{environment{"OPENCLAW_HOME": "~/data"}, files{current: ""}, "data/" + current},
		{environment{"OPENCLAW_HOME": "~/data", "OPENCLAW_STATE_DIR": "~/s"}, files{current: ""}, "data/s/openclaw.json"},
		{environment{"OPENCLAW_STATE_DIR": "~/s"}, files{"s/clawdbot.json": ""}, "s/clawdbot.json"},
		{environment{"OPENCLAW_STATE_DIR": "/s", "OPENCLAW_CONFIG_PATH": "~/claw.json5"}, nil, "claw.json5"},
	} {
		home := c.files.write(t, t.TempDir())
		c.env["HOME"] = home
		assert.Equal(t, filepath.Join(home, c.want), roster.Locate(roster.Auto, c.env.get))
	}
}

func TestIncludeRootsWidenWhatMayBeIncluded(t *testing.T) {
	home := files{"own/" + config: "{$include: '../shared/a'}", "shared/a": "{agents: {entries: {x: {}}}}"}.write(t, t.TempDir())
	env := environment{"HOME": home, "OPENCLAW_INCLUDE_ROOTS": "/nowhere" + string(os.PathListSeparator) + " ~/shared"}
	got, err := roster.OpenClaw("~/own", env.get)
	require.NoError(t, err)
	assert.Equal(t, []string{"x"}, got)
}

func TestALiveRosterFollowsTheFileAndRidesOutABadOne(t *testing.T) {
	home := t.TempDir()
	faketime.Test(t, func(t *testing.T) {
		live, err := roster.NewLive(roster.Auto, environment{"OPENCLAW_STATE_DIR": home}.get)
		require.NoError(t, err, "OpenClaw needs no file")
		var changes []string
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			for _, text := range []string{"{}", "{agents: {entries: {a: {}, b: {}}}}", "{agents: {entries: {b: {}, a: {}}}}",
				"{agents: {entr", "", "{agents: {entries: {b: {}}}}"} {
				files{config: text}.write(t, home)
				time.Sleep(5 * time.Second)
			}
			assert.NoError(t, os.Remove(filepath.Join(home, config)))
			time.Sleep(5 * time.Second)
			stop()
		}()
		require.NoError(t, live.Follow(ctx, slog.New(slog.DiscardHandler), []string{"main"}, func(agents []string) error {
			changes = append(changes, strings.Join(agents, " "))
			return nil
		}))
		assert.Equal(t, []string{"a b", "b"}, changes)
		assert.Equal(t, []string{"b"}, live.Agents())
	})
}

func FuzzOpenClaw(f *testing.F) {
	f.Add("{agents: {entries: {a: {}, 'B': {}}}} // note", "", "")
	f.Add("{agents: {$include: ['a', 'b'], list: [{id: '${LEAD}'}]}}", "{list: [{$include: './b'}]}", "{id: 'x'}")
	f.Add("{$include: 'a'}", "{$include: ['b', 'b']}", "{agents: {$include: 'a'}}")
	f.Fuzz(func(t *testing.T, main, a, b string) {
		names, err := files{config: main, "a": a, "b": b}.roster(t)
		requireRosterOrRefusal(t, names, err)
	})
}
