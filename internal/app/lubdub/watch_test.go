package lubdub_test

import (
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

var chatAgent = filepath.Join(programtest.Root(), "internal/app/lubdub/testdata/chat_agent.py")

func withModel(t *testing.T) (*programtest.Shell, *fakemodel.Server) {
	t.Parallel()
	programtest.Need(t, "python3", "--version")
	model := fakemodel.Start(t)
	return programtest.New(t, "OPENAI_BASE_URL="+model.URL+"/v1"), model
}

func watch(flags string, script fakemodel.Script) []string {
	return lubdub("watch coder "+flags+" -- python3", chatAgent, script.String())
}

const firstLine = "^lubdub: watching coder for loops, hangs and spending"

func TestWatchAddsAFirstAndALastLine(t *testing.T) {
	sh, _ := withModel(t)
	sh.OK("lubdub", "apply", sh.Write("fleet.yaml", "policy: {prices: {fake: {input: 100, output: 1000}}}"))
	result := sh.Run(watch("", fakemodel.Script{Command: "true"})...)
	assert.Equal(t, []any{0, fakemodel.Answer + "\n"}, []any{result.Status, result.Stdout})
	assert.Regexp(t, firstLine+`\nlubdub: coder finished after \S+, and used 2,100 tokens \(\$0.30\)\n$`, result.Stderr)
	sh.OK("failover-check") // a command that has ended well is not missed
}

func TestWatchLeavesTheStatusAlone(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	for script, status := range map[string]int{"exit 3": 3, "exit 75": 75, "exit 130": 130, "kill -KILL $$": 137} {
		result := sh.Run(lubdub("watch coder -- sh -c", "echo ran; "+script)...)
		assert.Equal(t, []any{status, "ran\n"}, []any{result.Status, result.Stdout})
		assert.Regexp(t, firstLine+`\nlubdub: coder (exited|was killed) .*; no tokens were counted\n$`, result.Stderr)
	}
	typo := sh.Run(lubdub("watch coder -- pyhton agent.py")...)
	assert.Equal(t, 127, typo.Status)
	assert.Regexp(t, `^lubdub: cannot run "pyhton"`, typo.Stderr)
	assert.Equal(t, 2, sh.Run(lubdub("watch python agent.py")...).Status)
}

// inTerminal runs its arguments in a terminal, types a line, and then Ctrl-C.
const inTerminal = `
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
shown = b""
for cue, keys in (b"name?", b"Ada\n"), (b"hello Ada", b"\x03"), (b"counted", b""):
    while cue not in shown:
        shown += os.read(terminal, 4096)
    os.write(terminal, keys)
print(shown.decode(), "status", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
`

func TestWatchLeavesTheTerminalAlone(t *testing.T) {
	sh, _ := withModel(t)
	const asks = `test -t 0 -a -t 1 -a -t 2 || exit 1; trap 'echo interrupted; exit 7' INT
		echo name?; read name; echo hello $name; while :; do sleep 0.1; done`
	shown := sh.OK(append([]string{"python3", "-c", inTerminal}, lubdub("watch coder -- sh -c", asks)...)...)
	assert.Equal(t, 1, strings.Count(shown, "interrupted"), shown)
	assert.Regexp(t, `coder exited with status 7 (?s:.*)status 7\n$`, shown)
}

func TestCtrlCEndsTheScriptThatRunsWatch(t *testing.T) {
	sh, _ := withModel(t)
	const asks = `echo name?; read name; echo hello $name; exec cat`
	script := []string{"python3", "-c", inTerminal, "bash", "-c", `"$@"; echo went on`, "bash"}
	shown := sh.OK(append(script, lubdub("watch coder -- sh -c", asks)...)...)
	assert.Regexp(t, `coder was killed by SIGINT (?s:.*)status -2\n$`, shown)
	sh.OK("failover-check") // its exit was stored first
}

func TestWatchSaysWhenItsProxyIsNotUsed(t *testing.T) {
	t.Parallel()
	const unused = "no request for a model has come through the proxy"
	sh := programtest.New(t)
	assert.Contains(t, sh.Run(lubdub("watch coder -- sleep 0.5")...).Stderr, unused)

	sh.OK("lubdub", "apply", sh.Write("fleet.yaml", "policy: {beat_interval: 300ms, functional_threshold: 1s}"))
	sh.Start(lubdub("watch coder -- sleep 600")...).Await(unused)
	programtest.Until(t, "doctor to say so", func() bool { return strings.Contains(sh.Run("lubdub", "doctor").Stdout, unused) })
}

func TestWatchStopsAtABudgetAndAlerts(t *testing.T) {
	sh, model := withModel(t)
	sh, receiver := sh.With("LUBDUB_WEBHOOK_SECRET="+signingSecret), newOutside(t)
	loop := fakemodel.Script{Command: "echo $$", Loop: true}
	argv := append(lubdub("watch coder --webhook "+receiver.url+"/hook/a --budget", "3000 tokens/day"),
		"--", "python3", chatAgent, loop.String())
	result := sh.Run(argv...)
	assert.Regexp(t, "^lubdub stopped this turn: its budget of 3,000 tokens a day is spent", result.Stdout)
	assert.Regexp(t, "(?m)"+firstLine+` over 3000 tokens/day\n(?s:.*)stopped a turn(?s:.*)used 3,150 tokens`, result.Stderr)
	assert.Contains(t, strings.Join(receiver.messages(), ""), "BUDGET_SPENT", "although the command ended at once")

	assert.Contains(t, sh.OK(argv...), "is spent")
	assert.Len(t, model.Calls(""), 3, "the count outlasts the process")
}

func TestWatchServesTheDashboardAndAnotherWatchWorksThroughIt(t *testing.T) {
	sh, _ := withModel(t)
	sh = sh.With("LUBDUB_TOKEN=a-made-up-token-for-tests")
	first := sh.Start(lubdub("watch first --listen 127.0.0.1:0 -- sleep 600")...)
	first.Await("http://")
	url := regexp.MustCompile(`http://[\d.]+:\d+`).FindString(first.Stderr())
	reply, err := http.Get(url)
	require.NoError(t, err)
	defer reply.Body.Close()
	page, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	assert.Contains(t, string(page), "<title>")

	elsewhere := sh.With("XDG_STATE_HOME="+t.TempDir(), "LUBDUB_URL="+url)
	assert.Equal(t, fakemodel.Answer+"\n", elsewhere.OK(watch("", fakemodel.Script{})...))
	assert.EqualValues(t, 1050, programtest.JSON[fleet.Spending](sh, "lubdub", "spend").Tokens)
	assert.Equal(t, 2, elsewhere.Run(watch("--listen 127.0.0.1:0", fakemodel.Script{})...).Status)

	first.Signal(syscall.SIGTERM)
	assert.Equal(t, 143, first.Wait().Status)
}
