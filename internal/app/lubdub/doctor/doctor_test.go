package doctor_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/app/lubdub/doctor"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/neo4jtest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// faults returns the findings that are not ok, one a line.
func faults(t *testing.T, report doctor.Report) (lines []string) {
	for _, f := range report.Findings {
		if f.Level != doctor.OK {
			assert.NotEmpty(t, f.Remedy, f.Detail)
			assert.NotContains(t, f.Remedy, ", or run `lubdub doctor`")
			assert.NotContains(t, f.Remedy, "on_demand")
			lines = append(lines, fmt.Sprintf("%s %s: %s", f.Level, f.Check, f.Detail))
		}
	}
	return lines
}

func assertMatch(t *testing.T, patterns, lines []string) {
	t.Helper()
	require.Len(t, lines, len(patterns), strings.Join(lines, "\n"))
	for i, pattern := range patterns {
		assert.Regexp(t, pattern, lines[i])
	}
}

// run runs the program, and requires that its exit status agrees with its report.
func run(t *testing.T, sh *programtest.Shell, args ...string) []string {
	t.Helper()
	result := sh.Run(append([]string{"lubdub", "doctor", "--json"}, args...)...)
	var report doctor.Report
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), result.Stderr)
	assert.Equal(t, min(report.Count(doctor.Problem), 1), result.Status)
	assert.NotContains(t, result.Stdout+result.Stderr, secret)
	return faults(t, report)
}

const secret = "s3cret-never-shown"

func TestWiring(t *testing.T) {
	const (
		patient = "policy: {infra_threshold: 10m, functional_threshold: 10m, stuck_warn: 12m}\n"
		apart   = "heartbeat-writer --once --agents main; heartbeat-writer --once --agents ops; "
		working = "lubdub beat main; lubdub beat ops; "
		watched = "lubdub monitor --once --interval 10m; "
	)
	for _, c := range []struct {
		name, agents, script string
		roster               []string
		openClaw             bool
		later                time.Duration
		want                 []string
	}{
		{name: "all is well", script: apart + working + watched},
		{name: "no monitor", script: apart + working, want: []string{"^advice monitor: no monitor has ever run.*no grace"}},
		{name: "everything has stopped", script: apart + working + watched, later: time.Hour, want: []string{
			`^problem heartbeats: the infra heartbeat is no longer written: main \(for .*, ops \(for `,
			"^problem monitor: no monitor has run for",
		}},
		{name: "no sidecar", script: working + watched, roster: []string{"absent"}, want: []string{
			"^problem heartbeats: nothing writes the infra heartbeat.*: absent, main, ops$",
			"^problem hangs: nothing writes the functional.*: absent$",
		}},
		{name: "just started", agents: "ops: {on_demand: true}", script: apart + watched, want: []string{
			"^advice hangs: on demand.* reads as healthy: ops$", "^advice hangs: just started.*: main$",
		}},
		{name: "a gateway with no plugin", agents: "ops: {on_demand: true, functional_threshold: 1m}",
			script: apart + "lubdub beat main; " + watched,
			roster: []string{"main", "ops"}, openClaw: true, later: 2 * time.Minute, want: []string{
				"^problem hangs: .*nothing can show a hang: ops$", "^advice hangs: OpenClaw does not report their turns.*: main$",
			}},
		{name: "paused and retired agents",
			script: apart + working + "lubdub beat a; lubdub beat b; lubdub agent pause a; lubdub agent retire b; " + watched},
		{name: "agents that need no process",
			agents: "ran: &s {success_every: 25h}, due: *s, lazy: {min_instances: 0}", later: 5 * time.Minute,
			script: "heartbeat-writer --agents ran -- true; lubdub watch done -- true; " + watched},
		{name: "agents that need their process",
			agents: "crashed: {success_every: 25h}, awaited: {min_instances: 0, on_demand: true}", later: 15 * time.Minute,
			script: "heartbeat-writer --agents crashed -- false || true; lubdub task add x --to awaited",
			want: []string{
				"^problem heartbeats: nothing writes .*: awaited$", "^problem heartbeats: .*: crashed ",
				"^advice hangs: on demand.*: awaited$", "^advice monitor",
			}},
		{name: "one process", script: "heartbeat-writer --once --agents main,ops; " + working + watched, want: []string{
			"^advice standbys: a primary and its standby are behind one process: main and ops ",
		}},
		{name: "no default standby", script: "heartbeat-writer --once --agents main; lubdub beat main; " + watched,
			want: []string{
				"^advice standbys: the default standby does not exist: ops for main$",
			}},
		{name: "a missing standby", agents: "main: {standby: [ops, spare]}, spare: {on_demand: true}",
			script: apart + working + watched, want: []string{
				"^problem heartbeats: .*: spare$", "^advice hangs: on demand.*: spare$",
				"^problem standbys: a standby does not exist.*: spare for main$",
			}},
		{name: "a task for nobody", script: apart + working + watched +
			"lubdub task add x --to wrtier; lubdub task add x --to ops; lubdub task add x", want: []string{
			"^problem tasks: tasks wait for an agent that does not exist.*: wrtier$",
		}},
		{name: "a retired agent's queue that a standby serves",
			script: apart + working + "lubdub agent retire main; lubdub task add x --to main; " + watched},
		{name: "stamps from the future", script: apart + working + watched, later: -time.Hour, want: []string{
			`^problem timestamps: stamped in the future: the functional heartbeat of main \(by .*the infra heartbeat of ops`,
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			store := storetest.SQLite(t)
			sh := programtest.New(t, store.Env()...)
			sh.OK("lubdub", "apply", sh.Write("fleet.yaml", patient+"agents: {"+c.agents+"}"))
			sh.OK("sh", "-ec", c.script)
			before, err := os.ReadFile(store.Path)
			require.NoError(t, err)

			report := doctor.Examine(driver.WithTime(context.Background(), time.Now().Add(c.later)), doctor.Setup{
				Open:     func() (*fleet.DB, error) { return store.Open(t), nil },
				Roster:   func() ([]string, error) { return c.roster, nil },
				OpenClaw: c.openClaw,
				Getenv:   func(string) string { return "" },
			})

			assertMatch(t, c.want, faults(t, report))
			after, err := os.ReadFile(store.Path)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(before, after), "the file changed")
		})
	}
}

func TestEmptyStoreIsNotCreated(t *testing.T) {
	store := storetest.SQLite(t)
	sh := programtest.New(t, store.Env()...).With("NEO4J_URL=" + secret)
	assertMatch(t, []string{"^advice settings: .*NEO4J_URL$", "^advice schema: lubdub has not written",
		"^advice agents", "^advice monitor"}, run(t, sh))
	assert.NoFileExists(t, store.Path)
}

func TestBadSettings(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() { // a server that hangs up
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = conn.Close()
		}
	}()
	address := listener.Addr().String()

	for want, env := range map[string][]string{
		"^problem settings: .*it has a login in it": {"NEO4J_URI=bolt://neo4j:" + secret + "@" + address},
		"^problem settings: both LUBDUB_DB and": {"NEO4J_URI=bolt://" + address, "NEO4J_PASSWORD=" + secret,
			"LUBDUB_DB=fleet.db"},
		"^problem settings: .*NEO4J_PASSWORD_FILE":      {"NEO4J_URI=bolt://" + address, "NEO4J_PASSWORD_FILE=" + secret},
		"^problem connection: cannot reach.*" + address: {"NEO4J_URI=bolt://" + address, "NEO4J_PASSWORD=" + secret},
	} {
		assertMatch(t, []string{want}, run(t, programtest.New(t, env...)))
	}
	assert.Regexp(t, "^problem settings: .*missing.json", run(t, programtest.New(t), "--openclaw-config", "missing.json")[0])
}

func TestRefusedLogin(t *testing.T) {
	sh := programtest.New(t)
	server := neo4jtest.Open(t)
	user, password := server.NewUser(t)
	lines := run(t, sh.With(server.Env()...).With("NEO4J_USER="+user, `NEO4J_PASSWORD="`+password+`"`))
	assertMatch(t,
		[]string{"^problem connection: .*refused the login", "^advice settings: NEO4J_PASSWORD has spaces or quotes"}, lines)
	assert.NotContains(t, fmt.Sprint(lines), password)
}

func TestUnsoundFile(t *testing.T) {
	const breakCheck = "PRAGMA ignore_check_constraints = true; INSERT INTO mutes VALUES ('x', '[]')"
	for want, damage := range map[string]string{
		"^problem schema: indexes are missing: task_ready$": "DROP INDEX task_ready",
		"^problem schema: the file is damaged: CHECK":       breakCheck,
		"^problem connection: .*has format 99":              "PRAGMA user_version = 99",
	} {
		store := storetest.SQLite(t)
		sh := programtest.New(t, store.Env()...)
		sh.OK("heartbeat-writer", "--once")
		file, err := sql.Open("sqlite", store.Path)
		require.NoError(t, err)
		_, err = file.Exec(damage)
		require.NoError(t, err)
		require.NoError(t, file.Close())

		problems := slices.DeleteFunc(run(t, sh), func(line string) bool { return strings.HasPrefix(line, "advice") })
		require.NotEmpty(t, problems, want)
		assert.Regexp(t, want, problems[0])
	}
}
