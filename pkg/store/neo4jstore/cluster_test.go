package neo4jstore_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/clustertest"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store/neo4jstore"
)

func open(t *testing.T, cfg neo4jstore.Config) *fleet.DB {
	t.Helper()
	db, err := neo4jstore.Open(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// busyFleet is two workers and a monitor that each have a handle of their own, and a direct handle to feed and watch them.
type busyFleet struct {
	*fleettest.Fleet
	mu    sync.Mutex
	runs  map[string]int
	added int
}

func startBusyFleet(t *testing.T, s storetest.Store, cfg neo4jstore.Config) *busyFleet {
	f := &busyFleet{Fleet: fleettest.New(t, storetest.Patient(s.Open(t))), runs: map[string]int{}}
	f.Apply("policy: {beat_interval: 2s, infra_threshold: 20s, breaker_pause: 2s}")
	var running sync.WaitGroup
	quiet := slog.New(slog.DiscardHandler)
	for _, name := range []string{"main", "ops"} {
		agent := heartbeat.NewAgent(open(t, cfg), name, heartbeat.WithLogger(quiet))
		running.Go(func() { assert.NoError(t, agent.Work(t.Context(), f.handle)) })
	}
	monitor := fleettest.Must(failover.NewMonitor(open(t, cfg), failover.MonitorOptions{Interval: time.Second, Logger: quiet}))
	running.Go(func() { assert.NoError(t, monitor.Run(t.Context())) })
	t.Cleanup(running.Wait)
	f.through(func() {})
	return f
}

func (f *busyFleet) handle(ctx context.Context, job *heartbeat.Claim) (string, error) {
	timing.Sleep(ctx, 100*time.Millisecond)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.runs[job.ID]++
	return "done", nil
}

// through causes trouble while tasks are worked on, and holds the fleet to its promises afterwards.
func (f *busyFleet) through(trouble func()) {
	f.Helper()
	add := func() {
		for _, agent := range []string{"main", "ops", "main", "ops"} {
			f.added++
			f.Enqueue(delegation.Request{ID: fmt.Sprint("task-", f.added), To: agent})
		}
	}
	add()
	trouble()
	add()
	ended := time.Now()
	programtest.Until(f, "every task, and every program's next beat or pass", func() bool {
		report, _ := failover.Check(f.Ctx, f.DB, failover.CheckOptions{Agents: []string{"main", "ops"}})
		since := func(age *float64) bool { return age != nil && *age < report.CheckedAt.Sub(ended).Seconds() }
		done := fleettest.Must(f.Op.Tasks(f.Ctx, failover.TaskFilter{Status: fleet.Completed}))
		return len(done) == f.added && since(report.MonitorAgeSeconds) &&
			since(report.Agents[0].InfraAgeSeconds) && since(report.Agents[1].InfraAgeSeconds)
	})
	for _, event := range fleettest.Must(f.Op.Events(f.Ctx, failover.EventFilter{})) {
		assert.NotRegexp(f, "^(AGENT|TASK|ROLE|FAILOVER|FLEET)", event.Code, event.Detail)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, runs := range f.runs {
		assert.Equal(f, 1, runs, id)
	}
}

// tableExpiry outlasts the members' routing tables.
const tableExpiry = 3500 * time.Millisecond

func TestAClusterConvictsNobodyAndLosesNothing(t *testing.T) {
	s := storetest.Neo4j(t)
	cluster := clustertest.Start(t, s.Neo4j.URI, 3)
	f := startBusyFleet(t, s, neo4jstore.Config{URI: cluster.URI("neo4j", 0), Password: s.Neo4j.Password})

	f.through(func() { cluster.Elect(1) })
	f.through(func() {
		cluster.Elect(clustertest.NoLeader)
		time.Sleep(time.Second)
		cluster.Elect(0)
	})
	f.through(func() { // the member that the URI names, while it leads
		cluster.Kill(0)
		time.Sleep(tableExpiry)
		cluster.Elect(2)
	})
}

func TestAnIdleHandleOutlivesTheMemberThatItsURINames(t *testing.T) {
	s := storetest.Neo4j(t)
	cluster := clustertest.Start(t, s.Neo4j.URI, 2)
	db := open(t, neo4jstore.Config{URI: cluster.URI("neo4j", 0), Password: s.Neo4j.Password})
	require.NoError(t, heartbeat.NewAgent(db, "writer").Beat(t.Context()))
	time.Sleep(tableExpiry)
	cluster.Kill(0)
	cluster.Elect(1)
	assert.NoError(t, heartbeat.NewAgent(db, "writer").Beat(t.Context()))
}

func TestWhatAClusterRefusesInPassingIsRetried(t *testing.T) {
	s := storetest.Neo4j(t)
	cluster := clustertest.Start(t, s.Neo4j.URI, 1)
	for _, scheme := range []string{"bolt", "neo4j"} {
		db := open(t, neo4jstore.Config{URI: cluster.URI(scheme, 0), Password: s.Neo4j.Password})
		for _, code := range []string{
			"Neo.ClientError.General.ForbiddenOnReadOnlyDatabase", "Neo.ClientError.Security.AuthorizationExpired",
			"Neo.TransientError.General.DatabaseUnavailable", "Neo.TransientError.Transaction.LeaseExpired",
		} {
			require.NoError(t, heartbeat.NewAgent(db, "writer").Beat(t.Context()))
			var commits atomic.Int64
			cluster.SetHook(func(_ context.Context, cypher string) string {
				if strings.Contains(cypher, "CREATE") && commits.Add(1) == 1 {
					return code
				}
				return ""
			})
			_, err := delegation.Enqueue(t.Context(), db, delegation.Request{Description: code})
			require.NoError(t, err, "%s over %s", code, scheme)
			assert.Greater(t, commits.Load(), int64(1))
		}
	}
	assert.Len(t, s.Neo4j.Query(t, "MATCH (t:Task) RETURN t.id", nil), 8)
}

func TestAFollowerOverBoltSaysToRoute(t *testing.T) {
	s := storetest.Neo4j(t)
	follower := clustertest.Start(t, s.Neo4j.URI, 2).URI("bolt", 1)
	err := beatWith(t, neo4jstore.Config{URI: follower, Password: s.Neo4j.Password})
	require.ErrorIs(t, err, fleet.ErrMisconfigured)
	assert.Contains(t, fleet.Hint(err), "Use neo4j://")

	doctor := programtest.New(t, s.Env()...).With("NEO4J_URI="+follower).Run("lubdub", "doctor")
	assert.Equal(t, 1, doctor.Status)
	assert.Contains(t, doctor.Stdout, "Use neo4j://")
}

func TestAnOldServerIsNamedAsTheCause(t *testing.T) {
	s := storetest.Neo4j(t)
	cluster := clustertest.Start(t, s.Neo4j.URI, 1)
	cluster.SpeakBolt5(1) // Neo4j 5.5 and 5.6
	for _, scheme := range []string{"bolt", "neo4j"} {
		err := beatWith(t, neo4jstore.Config{URI: cluster.URI(scheme, 0), Password: s.Neo4j.Password})
		require.ErrorIs(t, err, fleet.ErrMisconfigured, scheme)
		assert.Contains(t, fleet.Hint(err), "Neo4j 5.26 or later")
	}
}

func TestTheFirstBeatOutlastsSlowPlanning(t *testing.T) {
	s := storetest.Neo4j(t)
	cluster := clustertest.Start(t, s.Neo4j.URI, 1)
	var planned atomic.Bool // as on a real server, a statement that is given up leaves no plan
	cluster.SetHook(func(ctx context.Context, cypher string) string {
		if strings.Contains(cypher, "$p.locks") && !planned.Load() && timing.Sleep(ctx, driver.CallTimeout+time.Second) {
			planned.Store(true)
		}
		return ""
	})
	db := open(t, neo4jstore.Config{URI: cluster.URI("bolt", 0), Password: s.Neo4j.Password})
	require.NoError(t, fleettest.Must(heartbeat.NewWriter(db, []string{"writer"})).Beat(t.Context()))
	assert.True(t, planned.Load())
}

func TestASilentServerIsNotTakenToBeWarmingUp(t *testing.T) {
	s := storetest.Neo4j(t)
	cluster := clustertest.Start(t, s.Neo4j.URI, 1)
	store := storeio.Backend(open(t, neo4jstore.Config{URI: cluster.URI("bolt", 0), Password: s.Neo4j.Password}))
	require.NoError(t, store.(driver.SlowStarter).Start(t.Context(), nil))
	cluster.SetHook(func(ctx context.Context, _ string) string {
		<-ctx.Done()
		return ""
	})
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	_, err := store.Load(ctx, driver.Select{Kind: driver.Mute})
	require.ErrorIs(t, err, fleet.ErrUnavailable)
	assert.NotErrorIs(t, err, driver.ErrWarmingUp)
}

func TestSetUpMakesEveryPropertyKey(t *testing.T) {
	s := storetest.Neo4j(t)
	unseen := "key_" + random.ID() // a server never forgets a key
	starter := storeio.Backend(s.Open(t)).(driver.SlowStarter)
	require.NoError(t, starter.Start(t.Context(), append([]string{unseen}, records.Properties()...)))
	known := s.Neo4j.Query(t, "CALL db.propertyKeys() YIELD propertyKey RETURN collect(propertyKey) AS keys", nil)[0]["keys"]
	assert.Contains(t, known, unseen)
	assert.Subset(t, known, records.Properties())
}

func TestAReadOutlastsAnIndexThatAppearsWhileItIsPlanned(t *testing.T) {
	s := storetest.Neo4j(t)
	server := clustertest.Start(t, s.Neo4j.URI, 1)
	var tries atomic.Int32
	server.SetHook(func(_ context.Context, cypher string) string {
		if strings.Contains(cypher, "USING INDEX") && tries.Add(1) == 1 {
			return "Neo.DatabaseError.Statement.ExecutionFailed"
		}
		return ""
	})
	db := open(t, neo4jstore.Config{URI: server.URI("bolt", 0), User: s.Neo4j.User, Password: s.Neo4j.Password})
	var agent records.Agent
	_, err := storeio.From(db).Read(t.Context(), records.One(&agent, "main"))
	require.NoError(t, err)
	assert.Greater(t, tries.Load(), int32(1))
}
