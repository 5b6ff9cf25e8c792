package main

import (
	"context"
	"log"
	"log/slog"
	"time"

	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// pages times the data of each page of the dashboard, over HTTP, on a short history and on one ten times as long.
func (l *lab) pages(ctx context.Context) (rows []row) {
	pages := [][]string{
		{"the fleet", "overview?limit=20"},
		{"an agent", "agents/agent-1"},
		{"a task", "tasks/past-7/story", "events?task=past-7&limit=20"},
		{"all tasks", "tasks?limit=50"},
		{"failed tasks", "tasks?status=failed&limit=50"},
		{"an agent's tasks", "tasks?claimed_by=agent-2&limit=50"},
		{"runs", "runs?limit=50"},
		{"all events", "events?limit=50"},
		{"an agent's events", "events?agent=agent-2&since_seconds=3600&limit=50"},
		{"events with a code", "events?code=AGENT_DEAD&limit=50"},
		{"statistics", "stats"},
	}
	var took [2][2][]time.Duration // by site, size and page
	for size, n := range []int{few, many} {
		l.onBoth(func(s site) { seedPast(ctx, s, n) })
		for i, s := range l.sites() {
			log.Printf("timing the pages of %s, with %s tasks", s.db(), count(n))
			took[i][size] = l.timePages(ctx, s, pages)
			log.Print("  ", took[i][size])
		}
	}
	for i, page := range pages {
		costs := [2]pair[time.Duration]{{took[0][0][i], took[1][0][i]}, {took[0][1][i], took[1][1][i]}}
		rows = append(rows, grown("The page of "+page[0]+", by tasks and events", costs, show))
	}
	return rows
}

// timePages starts a monitor, and returns the median time of each page's requests.
func (l *lab) timePages(ctx context.Context, s site, pages [][]string) []time.Duration {
	monitor, get := l.serveAPI(ctx, s)
	defer monitor.kill()
	var sides []side
	for i, page := range pages {
		ask := timed(func() {
			for _, route := range page[1:] {
				check(get(route))
			}
		})
		sides = append(sides, func() time.Duration {
			if i == 0 {
				time.Sleep(550 * time.Millisecond) // for the overview's cache to end
			}
			return ask()
		})
	}
	return interleave(2, 7, sides...)
}

// pastSpan is how far back a history goes: within the day that statistics sum up.
const pastSpan = 23 * time.Hour

// seedPast leaves a site with six agents, n ended tasks and n events, spread evenly over pastSpan. One task
// in 20 has failed, and one in 10 is a run; one event in 10 is a death.
func seedPast(ctx context.Context, s site, n int) {
	s.wipe(ctx)
	seedAgents(ctx, s, 6)
	template := enqueue(ctx, s.db(), "")
	check(must(heartbeat.NewAgent(s.db(), "agent-1").Claim(ctx)).Complete(ctx, description))
	s.age(ctx, template, n, time.Now().Add(-pastSpan-time.Minute), pastSpan/time.Duration(n))
	// A pass rolls the history up, as a monitor would have while it grew.
	must(must(failover.NewMonitor(s.db(), failover.MonitorOptions{Logger: slog.New(slog.DiscardHandler)})).Pass(ctx))
}

func (g *graph) age(ctx context.Context, template string, n int, from time.Time, step time.Duration) {
	g.run(ctx, `MATCH (template:Task {id: $template}) WITH properties(template) AS t UNWIND range(1, $n) AS i
		WITH t, i, 'past-' + i AS id, 'agent-' + (i % 6 + 1) AS agent, $from + duration({milliseconds: i * $step}) AS at
		CALL (t, i, id, agent, at) {
			CREATE (copy:Task) SET copy = t {.*, id: id, lubdub_claim_id: id, claimed_by: agent, lubdub_claimant: agent,
				status: CASE i % 20 WHEN 1 THEN 'failed' ELSE 'completed' END, lubdub_run: CASE i % 10 WHEN 0 THEN true END,
				created_at: at, claimed_at: at - duration({milliseconds: i * 7919 % 60000}),
				completed_at: at, lubdub_ended_at: at}
			CREATE (:LubdubEvent {key: id, seq: i - 1, at: at, agent: agent, severity: 'critical', change: 'action',
				detail: t.description, code: CASE i % 10 WHEN 0 THEN 'AGENT_DEAD' ELSE 'TASK_ORPHAN' END,
				subject: CASE i % 10 WHEN 0 THEN agent ELSE id END})
		} IN TRANSACTIONS OF 10000 ROWS`, params{"template": template, "n": n, "from": from.UTC(), "step": step.Milliseconds()})
	g.run(ctx, "MERGE (s:LubdubMeta {key: 'sequence'}) SET s.seq = $n", params{"n": n})
}

func (f *file) age(ctx context.Context, template string, n int, from time.Time, step time.Duration) {
	stamp := func(milliseconds string) string {
		return "strftime('%Y-%m-%dT%H:%M:%f000000Z', (" + milliseconds + ") / 1000.0, 'unixepoch')"
	}
	past := `WITH RECURSIVE numbers (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < ?2),
		past AS (SELECT i, 'past-' || i AS id, 'agent-' || (i % 6 + 1) AS agent, props AS t, ` + stamp("?3 + i * ?4") + ` AS at
			FROM tasks, numbers WHERE key = ?1) `
	args := []any{template, n, from.UnixMilli(), step.Milliseconds()}
	f.exec(ctx, past+`INSERT INTO tasks (key, props) SELECT id, json_patch(t, json_object(
		'id', id, 'lubdub_claim_id', id, 'claimed_by', agent, 'lubdub_claimant', agent,
		'status', iif(i % 20 = 1, 'failed', 'completed'), 'lubdub_run', json(iif(i % 10 = 0, 'true', 'null')), 'created_at', at,
		'claimed_at', `+stamp("?3 + i * ?4 - i * 7919 % 60000")+`,
		'completed_at', at, 'lubdub_ended_at', at)) FROM past`, args...)
	f.exec(ctx, past+`INSERT INTO events (key, props) SELECT id, json_object(
		'seq', i - 1, 'at', at, 'agent', agent, 'severity', 'critical', 'change', 'action', 'detail', t ->> 'description',
		'code', iif(i % 10 = 0, 'AGENT_DEAD', 'TASK_ORPHAN'), 'subject', iif(i % 10 = 0, agent, id)) FROM past`, args...)
	f.exec(ctx, "INSERT OR REPLACE INTO metas (key, props) VALUES ('sequence', json_object('seq', ?))", n)
}
