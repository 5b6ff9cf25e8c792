package dashboard_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/api"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

const (
	prefix = "/ops/lubdub"

	tokenMark = "s3cret"
	fullToken = "full-" + tokenMark + "-0123456789"
	readToken = "read-" + tokenMark + "-0123456789"

	// With these limits, nothing changes by itself however slow the machine is.
	patientPolicy = "policy: {infra_threshold: 1h, functional_threshold: 15m}"
)

var quiet = slog.New(slog.DiscardHandler)

// testFleet is a real monitor and API, with switches that break them.
type testFleet struct {
	t        *testing.T
	db       *fleet.DB
	store    *fleettest.Spy
	operator *failover.Operator
	monitor  *failover.Monitor
	api      *api.Server

	inPlaceOf  atomic.Pointer[http.HandlerFunc] // of the API, unless nil
	stopPasses func()
}

func newFleet(on *fleettest.Fleet, file string, options api.Options) *testFleet {
	t := on.T
	t.Helper()
	f := &testFleet{t: t, db: on.DB, store: on.Store, operator: on.Op}
	f.apply(file)

	var err error
	options.Logger = quiet
	options.Interval = time.Hour // so that it trusts the last pass however slow the machine is
	f.api, err = api.New(f.db, options)
	require.NoError(t, err)
	f.monitor, err = failover.NewMonitor(f.db,
		failover.MonitorOptions{Interval: time.Second, Logger: quiet, AfterPass: f.api.NotePass})
	require.NoError(t, err)
	return f
}

// liveFleet has healthy agents, each with an instance of its own, and a monitor that is making passes.
func liveFleet(t *testing.T, options api.Options, agents ...string) (*testFleet, map[string]*heartbeat.Writer) {
	t.Helper()
	needBrowser(t)
	t.Parallel()
	f := newFleet(fleettest.New(t, storetest.SQLite(t).Open(t)), patientPolicy, options)
	writers := map[string]*heartbeat.Writer{}
	for _, name := range agents {
		writers[name] = f.start(name)
	}
	f.runPasses()
	return f, writers
}

func (f *testFleet) apply(file string) {
	_, err := f.operator.Apply(f.t.Context(), []byte(file))
	require.NoError(f.t, err)
}

func (f *testFleet) runPasses() {
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = f.monitor.Run(ctx) })
	f.stopPasses = func() { cancel(); running.Wait() }
	f.t.Cleanup(f.stopPasses)
}

// serve puts the API behind a path prefix, as a proxy would.
func (f *testFleet) serve() *httptest.Server {
	server := httptest.NewServer(http.StripPrefix(prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if other := f.inPlaceOf.Load(); other != nil {
			other.ServeHTTP(w, r)
			return
		}
		f.api.ServeHTTP(w, r)
	})))
	f.t.Cleanup(server.Close)
	return server
}

func (f *testFleet) open() *tab { return f.openAt("") }

func (f *testFleet) openAt(address string) *tab { return open(f.t, f.serve().URL+prefix+"/"+address) }

// pass is for a fleet on a stopped clock, whose monitor does not run by itself.
func (f *testFleet) pass() {
	report, err := f.monitor.Pass(f.t.Context())
	require.NoError(f.t, err)
	f.api.NotePass(report, nil)
}

// turns gives an instance its open turns, as its sidecar would.
func (f *testFleet) turns(writer *heartbeat.Writer, open ...activity.Turn) {
	var instance records.Instance
	require.NoError(f.t, storeio.From(f.db).Update(f.t.Context(), func(tx *records.Tx) error {
		instance.Turns = open
		tx.Save(&instance)
		return nil
	}, records.One(&instance, writer.Instance())))
}

// addTurnNews adds ended turns to an agent, as its sidecar would.
func (f *testFleet) addTurnNews(name string, news activity.AgentNews) {
	var agent records.Agent
	require.NoError(f.t, storeio.From(f.db).Update(f.t.Context(), func(tx *records.Tx) error {
		tx.AddTurnNews(&agent, &records.Instance{}, news, 0)
		return nil
	}, records.One(&agent, name)))
}

func (f *testFleet) start(agents ...string) *heartbeat.Writer {
	writer, err := heartbeat.NewWriter(f.db, agents, heartbeat.WithLogger(quiet), heartbeat.WithProcess("web-1", 4182))
	require.NoError(f.t, err)
	require.NoError(f.t, writer.Beat(f.t.Context()))
	return writer
}

func (f *testFleet) crash(writer *heartbeat.Writer) {
	require.NoError(f.t, writer.ReportExit(f.t.Context(), heartbeat.Exit{Detail: "exited with status 137"}))
}

func (f *testFleet) agent(name string) *heartbeat.Agent {
	return heartbeat.NewAgent(f.db, name, heartbeat.WithLogger(quiet))
}

func (f *testFleet) add(agent, id, description string) {
	_, err := delegation.Enqueue(f.t.Context(), f.db, delegation.Request{To: agent, ID: id, Description: description})
	require.NoError(f.t, err)
}

// hold gives an agent a task, which it claims.
func (f *testFleet) hold(agent, id, description string) *heartbeat.Claim {
	f.add(agent, id, description)
	return f.claim(agent)
}

func (f *testFleet) claim(agent string, options ...heartbeat.Option) *heartbeat.Claim {
	claim, err := heartbeat.NewAgent(f.db, agent, append(options, heartbeat.WithLogger(quiet))...).Claim(f.t.Context())
	require.NoError(f.t, err)
	return claim
}

func (f *testFleet) cool(agent, model string, reason fleet.Reason) {
	_, err := f.operator.AddCooldown(f.t.Context(), failover.CooldownRequest{Agent: agent, Model: model, Reason: reason})
	require.NoError(f.t, err)
}

func (f *testFleet) statusOf(id string) fleet.TaskStatus {
	task, err := f.operator.Task(f.t.Context(), id)
	require.NoError(f.t, err)
	return task.Status
}

func (f *testFleet) reportOf(agent string) failover.AgentReport {
	report, err := failover.Check(f.t.Context(), f.db, failover.CheckOptions{Agents: []string{agent}})
	require.NoError(f.t, err)
	require.Len(f.t, report.Agents, 1)
	return report.Agents[0]
}
