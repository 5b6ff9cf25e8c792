package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func withToken(task any, rest string) string {
	return fmt.Sprintf(`{"token":%v%s}`, dig(task, "token"), rest)
}

func TestACrashedAgentsTaskIsFinishedByItsStandby(t *testing.T) {
	storetest.Each(t, func(t *testing.T, store storetest.Store) {
		s := newSite(t, store.Open(t), Options{})
		assert.Equal(t, "i1", s.object("POST instances/i1/beat", `{"agents":["main"],"host":"web-1","pid":12}`)["instance"])
		s.ok("POST instances/i2/beat", `{"agents":["ops"]}`)
		assert.Equal(t, "ok", s.object("GET status", "")["status"])
		assert.Equal(t, true, s.object("POST tasks", `{"description":"write","to":"main","id":"a/b"}`)["created"])

		const claim = `{"claim_id":"c1","instance":"i1"}`
		first := s.object("POST agents/main/claim", claim)["task"]
		assert.Equal(t, first, s.object("POST agents/main/claim", claim)["task"], "a repeated claim finds the same task")
		s.ok("POST tasks/a%2Fb/progress", withToken(first, `,"step":"draft","checkpoint":"page 3"`))
		s.ok("POST instances/i1/exit", `{"detail":"exited with status 3"}`)
		s.ok("POST instances/i1/exit", "")
		refused(t, s.send("POST instances/i1/beat", `{"agents":["main"]}`), http.StatusConflict, "wrong_state")
		s.pass()

		report := s.object("GET status?agents=main", "")
		assert.Equal(t, "critical", report["status"])
		assert.Contains(t, dig(report, "agents", 0, "reason"), "process 12 on web-1 exited with status 3")
		assert.Equal(t, "ops", s.object("GET roles/main", "")["holder"])
		second := s.object("POST agents/ops/claim", "")["task"]
		assert.Equal(t, "page 3", dig(second, "checkpoint"))

		page := s.object("GET overview", "")
		assert.Equal(t, "write", dig(page, "held_tasks", 0, "description"))
		assert.Equal(t, s.list("GET roles"), page["roles"])
		assert.Equal(t, s.list("GET events"), page["events"])

		refused(t, s.send("POST tasks/a%2Fb/complete", withToken(first, "")), http.StatusConflict, "claim_lost")
		for range 2 {
			s.ok("POST tasks/a%2Fb/complete", withToken(second, `,"result":"done"`))
		}
		assert.Equal(t, "done", s.object("GET tasks/a%2Fb?wait_seconds=30", "")["results"])
		assert.Len(t, s.list("GET stats"), 2)

		inbox := s.list("GET agents/ops/inbox")
		require.NotEmpty(t, inbox)
		s.ok("POST agents/ops/inbox/read", fmt.Sprintf(`{"ids":[%q]}`, dig(inbox, 0, "id")))
		assert.Len(t, s.list("GET agents/ops/inbox"), len(inbox)-1)
	})
}

func TestTheServersOwnProcessNeverStandsForACaller(t *testing.T) {
	t.Setenv("LUBDUB_INSTANCE", "local")
	t.Setenv("LUBDUB_RELEASE", "v9")
	s := openSite(t)
	local, err := heartbeat.NewWriter(s.db, []string{"main"}, heartbeat.WithInstance("local"))
	require.NoError(t, err)
	require.NoError(t, local.Beat(t.Context()))

	s.ok("POST instances/remote/beat", `{"agents":["far"]}`)
	s.ok("POST tasks", `{"description":"x","id":"t"}`)
	s.ok("POST agents/main/claim", "")

	var instance records.Instance
	var task records.Task
	_, err = storeio.From(s.db).Read(t.Context(), records.One(&instance, "remote"), records.One(&task, "t"))
	require.NoError(t, err)
	assert.Equal(t, []any{"", 0, ""}, []any{instance.Host, instance.PID, instance.Release})
	assert.Equal(t, []string{"main", ""}, []string{task.ClaimedBy, task.Instance})
}

func TestStatusTakesEveryOption(t *testing.T) {
	s := openSite(t)
	s.ok("POST instances/i/beat", `{"agents":["a","b"],"release":"v1"}`)
	for query, want := range map[string]string{
		"":                             "ok",
		"agents=a,%20b":                "ok",
		"agents=a,ghost":               "critical",
		"release=v1":                   "ok",
		"release=v2":                   "critical",
		"require_monitor=true":         "critical",
		"infra_threshold_seconds=1e-9": "critical",
		"infra_threshold_seconds=1e-9&tier=functional":   "ok",
		"functional_threshold_seconds=1e-9":              "warning",
		"functional_threshold_seconds=1e-9&idle_ok=true": "ok",
	} {
		assert.Equal(t, want, s.object("GET status?"+query, "")["status"], query)
	}
}

func TestFailuresCoolModelsAndAgents(t *testing.T) {
	s := openSite(t)
	const file = "agents:\n  a: {models: {complex: [opus, sonnet]}}"
	changes := []any{object{"key": "agents.a", "to": "{}"}, object{"key": "agents.a.models.complex", "to": `["opus","sonnet"]`}}
	assert.Equal(t, changes, s.object("PUT policy?dry_run=true", file)["changes"])
	assert.Equal(t, object{"changed": true, "agents": []any{"a"}, "changes": changes}, s.object("PUT policy", file))
	s.ok("POST tasks", `{"description":"x","id":"t"}`)
	claim := s.object("POST agents/a/claim", `{"tier":"complex","instance":null}`)
	assert.Equal(t, "opus", claim["model"])
	s.ok("POST tasks/t/fail",
		withToken(claim["task"], `,"error":"429","reason":"rate_limit","model":"opus","retry_after_seconds":600`))
	assert.Equal(t, 0.0, s.object("GET tasks/t", "")["attempts"])
	assert.Equal(t, "sonnet", s.object("GET agents/a/model?tier=complex", "")["model"])

	assert.Equal(t, "sonnet", s.object("POST agents/a/cooldowns", `{"reason":"model_error","model":"sonnet"}`)["model"])
	refused(t, s.send("GET agents/a/model?tier=complex", ""), http.StatusConflict, "no_model")
	none := s.object("POST agents/a/claim", "")
	assert.Nil(t, none["task"])
	assert.Contains(t, none["reason"], "cooling down")

	assert.Len(t, s.list("GET cooldowns"), 2)
	assert.Len(t, s.list("DELETE agents/a/cooldowns?model=opus"), 1)
	assert.Len(t, s.list("DELETE agents/a/cooldowns"), 1)
	assert.Empty(t, s.list("GET cooldowns"))
}

func TestAFailureIsClassedByTheVendorsStatusAndWords(t *testing.T) {
	s := openSite(t)
	s.ok("POST tasks", `{"description":"x","id":"t"}`)
	s.ok("POST tasks/t/fail", withToken(s.object("POST agents/a/claim", "")["task"], `,"error":"no","status":401`))
	assert.Equal(t, 0.0, s.object("GET tasks/t", "")["attempts"])
	s.ok("POST tasks/t/fail", withToken(s.object("POST agents/b/claim", "")["task"], `,"error":"the rate limit test failed"`))
	cooldowns := s.list("GET cooldowns")
	assert.Equal(t, []any{1, "auth_failed"}, []any{len(cooldowns), dig(cooldowns, 0, "reason")})
}

func TestAnOperatorChangesTasks(t *testing.T) {
	s := openSite(t)
	long := strings.Repeat("x", 5000)
	assert.Equal(t, true, s.object("POST tasks", `{"description":"`+long+`","id":"t","to":"a","project":"p"}`)["unknown_agent"])
	assert.Equal(t, false, s.object("POST tasks", `{"description":"again","id":"t"}`)["created"])
	assert.Len(t, dig(s.list("GET tasks?project=p"), 0, "description"), 1024)
	assert.Equal(t, long, s.object("GET tasks/t", "")["description"])
	assert.Equal(t, object{"a": 1.0}, s.object("GET queues", ""))
	claim := func() any { return s.object("POST agents/a/claim", "")["task"] }

	s.ok("POST tasks/t/hand-back", withToken(claim(), ""))
	require.NotNil(t, claim())
	assert.Equal(t, "pending", s.object("POST tasks/t/release", "")["status"])
	s.ok("POST tasks/t/fail", withToken(claim(), `,"permanent":true,"timed_out":true`))
	assert.Equal(t, 1.0, dig(s.list("GET stats?since_seconds=60"), 0, "timeouts"))
	assert.Len(t, dig(s.object("GET overview", ""), "failed_tasks", 0, "description"), 200)

	assert.Equal(t, "pending", s.object("POST tasks/t/retry", "")["status"])
	assert.Empty(t, s.object("GET overview", "")["failed_tasks"], "an operator sees the change at once")
	refused(t, s.send("POST tasks/t/retry", ""), http.StatusConflict, "wrong_state")
	assert.Equal(t, "cancelled", s.object("POST tasks/t/cancel", "")["status"])
	assert.Equal(t, []any{"t"}, s.object("POST bulk/retry", `{"status":"cancelled"}`)["changed"])
	assert.Equal(t, []any{"t"}, s.object("POST bulk/cancel", `{"all":true}`)["changed"])
}

func TestAnOperatorSteersTheFleet(t *testing.T) {
	s := openSite(t)
	s.ok("POST instances/i/beat", `{"agents":["main","ops"]}`)
	s.ok("POST agents/main/beat", "")
	s.ok("PUT agents/main/mode", `{"mode":"draining"}`)
	routed := s.object("POST delegate", `{"description":"x","dry_run":true}`)
	assert.Equal(t, []any{"ops", nil}, []any{routed["agent"], routed["task"]})
	assert.Equal(t, "ops", dig(s.object("POST delegate", `{"description":"x"}`), "task", "assigned_to"))

	s.ok("PUT agents/main/timeout", `{"timeout_seconds":45}`)
	assert.Equal(t, 45.0, dig(s.object("GET policy", ""), "agents", "main", "timeout_seconds"))
	assert.Equal(t, false, s.object("PUT policy", s.send("GET policy", "").Body.String())["changed"])

	assert.Equal(t, "ops", s.object("POST roles/main/switch", "")["holder"])
	assert.Equal(t, 409, s.send("POST roles/main/switch", `{"to":"main"}`).Code, "the next pass would undo it")
	s.ok("PUT agents/main/mode", `{"mode":"active"}`)
	assert.Equal(t, 409, s.send("POST roles/main/switch?if_epoch=0", `{"to":"main"}`).Code, "it has moved since")
	assert.Equal(t, "main", s.object("POST roles/main/switch?if_epoch=1", `{"to":"main"}`)["holder"])
	assert.Empty(t, s.list("GET roles"))
	assert.Equal(t, false, s.object("POST hold/end", "")["ended"])

	muted := s.object("POST mutes", `{"for_seconds":600}`)
	assert.Equal(t, []any{muted}, s.list("GET mutes"))
	s.ok("POST mutes", `{"for_seconds":0}`)
	assert.Empty(t, s.list("GET mutes"))
	assert.Equal(t, 2.0, dig(s.list("GET events?from=2&limit=1"), 0, "seq"))
}
