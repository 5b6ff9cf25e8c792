package lubdub_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestTheSidecarsMonitorPingsAndTellsOfItsOwnChildsDeath(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	sh := o.shell(t).With("LUBDUB_WEBHOOK="+o.url+"/hook", "LUBDUB_WEBHOOK_FORMAT=slack", "LUBDUB_PUBLIC_URL=https://example.com")
	p := sh.Start("heartbeat-writer", "--agents", "a@b", "--monitor", "--",
		"sh", "-c", "until [ -e crash ]; do sleep 0.1; done; exit 1")
	programtest.Until(t, "a ping", func() bool { return o.pings.Load() > 0 })
	programtest.Until(t, "a beat", func() bool { return sh.Run("failover-check", "--tier", "infra").Status == 0 })
	sh.Write("crash", "")
	require.Equal(t, 1, p.Wait().Status)
	assert.Regexp(t, `"text":"\[critical\] AGENT_DEAD: a@.b.*Open: https://example.com/#/agents/a%40b`,
		strings.Join(o.messages(), ""))
}

func TestAnEmptyValueIsRefused(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	for _, argv := range [][]string{
		{"lubdub", "cooldown", "clear", "a", "--model", ""}, {"lubdub", "task", "add", "x", "--to", ""},
		{"lubdub", "task", "list", "--project", " "}, {"lubdub", "mute", "", "--for", "1h"},
		{"lubdub", "monitor", "--once", "--webhook", ""}, {"lubdub", "work", "a", "--tier", "", "--", "true"},
		{"heartbeat-writer", "--once", "--probe", "http://127.0.0.1/", "--probe-text", ""},
	} {
		result := sh.Run(argv...)
		assert.Equal(t, 2, result.Status, argv)
		assert.Contains(t, result.Stderr, "is empty", argv)
	}
	url := awaitURL(sh.Start("lubdub", "monitor", "--listen", "127.0.0.1:0")) + "/api/v1/"
	for _, call := range [][3]string{
		{"POST", "bulk/cancel", `{"status":"pending","project":""}`},
		{"POST", "bulk/cancel", `{"status":"pending","project":null}`},
		{"POST", "mutes", `{"subject":"","for_seconds":60}`}, {"POST", "tasks", `{"description":"x","to":""}`},
		{"GET", "status?release="}, {"DELETE", "agents/a/cooldowns?model="},
	} {
		status, reply := ask(t, call[0], url+call[1], call[2])
		assert.Equal(t, http.StatusBadRequest, status, call)
		assert.Contains(t, reply, "is empty", call)
	}
}

func TestBytesAreKeptOrRefused(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, store storetest.Store) {
		sh := programtest.New(t, store.Env()...)
		const text, result = "one\r\ntwo\r", "\uFEFFa,b\r\n\x00"
		sh.Write("text", text)
		sh.OK("sh", "-c", "lubdub task add - --id t < text && lubdub claim a")
		for _, argv := range [][]string{
			{"progress", "--step", "\xe9"}, {"progress", "--checkpoint", "\xe9"},
			{"complete", "--result", "\xe9"}, {"complete", "--result-file", sh.Write("wide", "\xff\xfea\x00")},
		} {
			refused := sh.Run("lubdub", argv[0], "t", "--token", "1", argv[1], argv[2])
			assert.Equal(t, 2, refused.Status, argv)
			assert.Contains(t, refused.Stderr, "not UTF-8", argv)
		}
		sh.OK("lubdub", "complete", "t", "--token", "1", "--result-file", sh.Write("result", result))
		task := programtest.JSON[fleet.Task](sh, "lubdub", "task", "show", "t", "--json")
		assert.Equal(t, []string{text, result}, []string{task.Description, task.Results})
	})
}

func TestApplyAndMuteSayWhatTheyDo(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	sh.OK("lubdub", "apply", sh.Write("old.yaml", "agents: {a: {standby: [b]}, b: {}}"))
	const changes = "- agents.a.standby: [\"b\"]\n- agents.b: {}\n+ agents.c: {}\n~ policy.max_attempts: 3 -> 5\n"
	file := sh.Write("new.yaml", "policy: {max_attempts: 5}\nagents: [a, c]")
	assert.Equal(t, changes+"dry run: nothing was written\n", sh.OK("lubdub", "apply", file, "--dry-run"))
	assert.Contains(t, sh.OK("lubdub", "apply", file), changes+"stored the policy")

	long := sh.OK("lubdub", "mute", "a", "--for", "2h")
	short := sh.Run("lubdub", "mute", "a", "--for", "1m")
	assert.Equal(t, long, short.Stdout)
	assert.Contains(t, short.Stderr, "a longer mute is running")
	assert.Contains(t, sh.OK("lubdub", "status"), long)

	assert.Contains(t, sh.Run("lubdub", "tasks").Stderr, "; did you mean task?\n")
	assert.Contains(t, sh.Run("lubdub", "stop", "--all").Stderr, "; did you mean agent stop?\n")
}
