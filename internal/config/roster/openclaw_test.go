package roster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/config/roster"
	"github.com/lubdub-go/lubdub/internal/errs"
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
			{port: 0x4965, auth: {token: '${UNSET}'}, agents: {entries: {zed: {}, ' Ops ': {name: "Tömör",}, ops: {},},},}`}, "zed ops"},
		"list":         {files{config: `{"agents": {"list": [{"id": " Zed"}, {"id": "ops"}, {"id": "OPS"}]}}`}, "zed ops"},
		"list of one":  {files{config: `{agents: {list: {id: 'solo'}}}`}, "solo"},
		"entries win":  {files{config: `{agents: {entries: {new: {}}, list: [{id: 'old'}]}}`}, "new"},
		"neither":      {files{config: `{agents: {defaults: {}}}`}, "main"},
		"none":         {files{config: `{agents: {entries: {}}}`}, "main"},
		"repeated key": {files{config: `{agents: {entries: {a: {}}, entries: {b: {}}}}`}, "b"},
		"variables":    {files{config: `{agents: {list: [{id: '${LEAD}-1'}, {id: '${lead}'}]}}`}, "scout-1 ${lead}"},
		"Windows":      {files{config: "\uFEFF// note\r\n{agents: {entries: {a: {}}}}\r\n"}, "a"},
		"UTF-16":       {files{config: strings.Join(strings.Split("{agents:{entries:{a:{}}}}", ""), "\x00") + "\x00"}, "a"},
		"ten levels":   {chain(10, 1), "deep"},
		"relative to the includer": {files{
			config: `{agents: {$include: './sub/${PART}'}}`, "sub/a": `{entries: {$include: '../b'}}`, "b": `{x: {}}`}, "x"},
		"objects merge": {files{
			config: `{agents: {entries: {own: {}}, $include: ['a', 'b', 'a']}}`, "a": `{entries: {x: {}}}`, "b": `{entries: {y: {}}}`}, "x y own"},
		"lists join": {files{
			config: `{agents: {$include: ['a', 'b']}}`, "a": `{list: [{id: 'x'}]}`, "b": `{list: [{id: 'y'}]}`}, "x y"},
		"later files and own keys win": {files{
			config: `{agents: {list: [{$include: ['a', 'b']}, {id: 'own', $include: 'a'}]}}`, "a": `{id: 'x'}`, "b": `{id: 'y'}`}, "y own"},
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
		{files{config: "{agents: {list: [{id: '${TOKEN}'}]}}"}, "cannot use this agent id"},
		{files{config: "{agents: {list: [{id: '${UNSET}'}]}}"}, "the variable UNSET is not set"},
		{files{config: "{agents: {list: [{id: '${LONG}'}]}}"}, "makes this text too long"},
		{files{config: "{agents: {$include: 'part'}}", "part": "{entries: {\n\n' ': {}}}"}, "part: line 3: lubdub cannot use"},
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

func TestDefaultOpenClawPath(t *testing.T) {
	for want, env := range map[string]environment{
		"/home/u/.openclaw/openclaw.json": {"HOME": "/home/u", "OPENCLAW_CONFIG_PATH": " "},
		"/home/u/state/openclaw.json":     {"HOME": "/home/u", "OPENCLAW_STATE_DIR": "~/state"},
		"/etc/claw.json5":                 {"OPENCLAW_STATE_DIR": "/state", "OPENCLAW_CONFIG_PATH": "/etc/claw.json5"},
	} {
		assert.Equal(t, want, filepath.ToSlash(roster.DefaultOpenClawPath(env.get)))
	}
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
