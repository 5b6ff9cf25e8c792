package api

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
)

func TestTheOrchestratorsRoutesKeepTheirShapes(t *testing.T) {
	f := fleettest.Stopped(t)
	s := newSite(t, f.DB, Options{})
	const debug = "/api/debug/agent/"
	expect := func(method, path, want string) {
		t.Helper()
		assert.JSONEq(t, want, s.send(method+" "+debug+path, "").Body.String(), path)
	}
	const updated = `{"status":"success","message":"Project state updated for p","project_id":"p"}`
	f.Apply("agents: {hal: {timeout_seconds: 30}}")

	expect("GET", "execution/p",
		`{"project_id":"p","agent_executions":{},"current_status":{},"has_frozen_agents":false,"loop_alerts":[]}`)
	expect("GET", "execution/p?agent=hal", `{"project_id":"p","agent":"hal","executions":[],"current_status":"never_run"}`)
	expect("POST", "start/p/hal?loop=2&ignored=1", updated)
	expect("POST", "start/p/nova", updated)
	expect("GET", "execution/p?agent=hal", `{"project_id":"p","agent":"hal","current_status":"running",
		"executions":[{"agent":"hal","start_time":"2026-03-01T12:00:00.000000","status":"running","loop":2}]}`)

	f.Store.Advance(45 * time.Second)
	expect("POST", "complete/p/nova", updated)
	frozen := s.object("GET "+debug+"timeout/p", "")
	assert.Regexp(t, `^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$`, frozen["timestamp"])
	assert.Equal(t, object{"project_id": "p", "count": 1.0, "timestamp": frozen["timestamp"], "frozen_agents": []any{
		object{"agent": "hal", "duration": 45.0, "timeout": 30.0, "loop": 2.0, "start_time": "2026-03-01T12:00:00.000000"},
	}}, frozen)
	expect("GET", "execution/p", `{"project_id":"p","has_frozen_agents":true,
		"current_status":{"hal":"timeout","nova":"completed"},
		"agent_executions":{
			"hal":[{"agent":"hal","start_time":"2026-03-01T12:00:00.000000","end_time":"2026-03-01T12:00:30.000000",
				"status":"timeout","duration":30,"loop":2}],
			"nova":[{"agent":"nova","start_time":"2026-03-01T12:00:00.000000","end_time":"2026-03-01T12:00:45.000000",
				"status":"completed","duration":45,"loop":0}]},
		"loop_alerts":[{"type":"timeout","timestamp":"2026-03-01 12:00:30",
			"frozen_agents":[{"agent":"hal","duration":45,"timeout":30,"loop":2,"start_time":"2026-03-01T12:00:00.000000"}]}]}`)

	expect("POST", "reset/p", `{"status":"success","message":"Reset 1 frozen agents","reset_count":1,"project_id":"p"}`)
	after := s.object("GET "+debug+"execution/p", "")
	assert.Equal(t, []any{"reset_after_timeout", false}, []any{dig(after, "current_status", "hal"), after["has_frozen_agents"]})
	assert.Len(t, after["loop_alerts"], 1)
	assert.Equal(t, []any{}, s.object("GET "+debug+"timeout/p", "")["frozen_agents"])
}

func TestRunsAreRecordedFrozenAndReset(t *testing.T) {
	f := fleettest.Stopped(t)
	s := newSite(t, f.DB, Options{})
	f.Apply("agents: {hal: {timeout_seconds: 30}}")
	s.ok("POST projects/p/runs/start", `{"agent":"hal"}`)
	assert.Equal(t, "failed", s.object("POST projects/p/runs/complete", `{"agent":"hal","status":"failed"}`)["status"])
	f.Store.Advance(time.Second)
	s.ok("POST projects/p/runs/start", `{"agent":"hal","loop":1}`)
	f.Store.Advance(time.Minute)

	assert.Len(t, s.list("GET projects/p/runs"), 2)
	assert.Equal(t, s.list("GET projects/p/runs?limit=1"), s.list("GET projects/p/runs?frozen=true"))
	assert.Len(t, s.list("POST projects/p/runs/reset"), 1)
	assert.Empty(t, s.list("GET projects/p/runs?frozen=true"))
}
