package failover_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/driver/memdriver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

type probeCounter struct {
	*memdriver.Store
	probes int
}

func (p *probeCounter) LastOutage(ctx context.Context, agents []string) (driver.Outage, error) {
	p.probes++
	return p.Store.LastOutage(ctx, agents)
}

var infraOnly = failover.CheckOptions{Tier: failover.InfraTier}

func TestSilenceProvesNothingWhileTheStoreKeepsBeatsOut(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		store := &probeCounter{Store: memdriver.New()}
		db := storeio.Wrap(store)
		f := fleettest.New(t, db)
		main, ops := f.Up("main"), f.Up("ops")
		check := func(status failover.Status, states ...failover.State) failover.Report {
			t.Helper()
			report, err := failover.Check(f.Ctx, db, infraOnly)
			assert.Equal(t, status == failover.StatusUnknown, err != nil, err)
			assert.Equal(t, status, report.Status)
			assert.Equal(t, states, []failover.State{report.Agents[0].State, report.Agents[1].State})
			return report
		}

		store.RefuseWrites(true)
		time.Sleep(2 * time.Minute)
		check(failover.StatusOK, failover.Healthy, failover.Healthy)
		assert.Zero(t, store.probes, "nobody is about to be convicted")
		time.Sleep(time.Hour)
		require.Error(t, main.Beat(f.Ctx))
		report := check(failover.StatusUnknown, failover.Unknown, failover.Unknown)
		assert.Contains(t, report.Error, "takes no writes")
		assert.Contains(t, report.Agents[0].Reason, "takes no writes")

		store.RefuseWrites(false)
		time.Sleep(time.Minute)
		f.OK(main.Beat(f.Ctx))
		assert.Contains(t, check(failover.StatusUnknown, failover.Healthy, failover.Unknown).Error, "refused a write 1m ago")
		assert.Equal(t, "main", fleettest.Must(delegation.Route(f.Ctx, db, delegation.Request{Description: "notes"})).Agent)

		f.OK(main.ReportExit(f.Ctx, heartbeat.Exit{Detail: "exited with status 3"}))
		assert.Len(t, check(failover.StatusCritical, failover.Dead, failover.Unknown).Notes, 1, "an exit is proof")
		time.Sleep(90*time.Second + time.Millisecond)
		check(failover.StatusCritical, failover.Dead, failover.Dead)

		f.OK(ops.Beat(f.Ctx))
		store.probes = 0
		check(failover.StatusCritical, failover.Dead, failover.Healthy)
		assert.Zero(t, store.probes, "no clock convicts")
	})
}

// holdLock keeps the agent's beats out, as a program that froze in a transaction would.
func holdLock(t *testing.T, s storetest.Store) (release func()) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	if s.Neo4j == nil {
		file := fleettest.Must(sql.Open("sqlite", s.Path+"?_txlock=immediate"))
		tx := fleettest.Must(file.BeginTx(ctx, nil))
		return func() { _, _ = tx.Rollback(), file.Close(); cancel() }
	}
	session := s.Neo4j.Driver().NewSession(ctx, neo4j.SessionConfig{})
	tx := fleettest.Must(session.BeginTransaction(ctx))
	fleettest.Must(fleettest.Must(tx.Run(ctx, "MATCH (a:Agent) SET a.status = 'busy'", nil)).Consume(ctx))
	return func() { _ = session.Close(ctx); cancel() }
}

func TestEveryProgramSaysThatALockIsHeld(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s storetest.Store) {
		db, sh := s.Open(t), programtest.New(t, s.Env()...)
		f := fleettest.New(t, db)
		writer := f.Writer([]string{"main"})
		f.OK(writer.Beat(driver.WithTime(f.Ctx, time.Now().Add(-time.Hour))))
		before := f.Dump()
		require.Equal(t, 2, sh.Run("failover-check", "--tier", "infra").Status, "the store is well")

		release := holdLock(t, s)
		check := sh.Start("failover-check", "--tier", "infra")
		status, doctor := sh.Start("lubdub", "status"), sh.Start("lubdub", "doctor")
		_, err := failover.Check(f.Ctx, s.Open(t), infraOnly)
		results := []programtest.Result{check.Wait(), status.Wait(), doctor.Wait()}
		hasty, cancel := context.WithTimeout(f.Ctx, time.Second)
		defer cancel()
		_, beatErr := storeio.From(db).Beat(hasty, writer.Instance(), []string{"main"})
		assert.Equal(t, before, f.Dump())
		release()

		require.ErrorIs(t, err, fleet.ErrUnavailable)
		for i, exit := range []int{3, 1, 1} {
			assert.Equal(t, exit, results[i].Status)
			assert.Regexp(t, "holds (its write|the) lock", results[i].Stdout+results[i].Stderr)
			assert.NotRegexp(t, `main +dead|Restart the agent`, results[i].Stdout+results[i].Stderr)
		}
		require.Error(t, beatErr)
		if s.Neo4j == nil { // which leaves a mark for every other program
			assert.Contains(t, sh.Run("failover-check", "--tier", "infra").Stderr, "refused a write")
		}
	})
}

// lockedAgents takes every write but a beat, as a graph does while another program holds the agents' locks.
type lockedAgents struct {
	*memdriver.Store
	until time.Time
}

func (s lockedAgents) LastOutage(context.Context, []string) (driver.Outage, error) {
	if time.Now().Before(s.until) {
		return driver.Outage{Refusal: fleettest.ErrAway}, nil
	}
	return driver.Outage{}, nil
}

func TestALockThatStopsOnlyBeatsIsABlindGap(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		db := storeio.Wrap(lockedAgents{memdriver.New(), time.Now().Add(5 * time.Minute)})
		f := fleettest.New(t, db)
		f.Up("main")
		monitor := f.Monitor(db, failover.MonitorOptions{})
		passFor := func(d time.Duration) {
			for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Second) {
				f.PassWith(monitor)
			}
		}
		passFor(6 * time.Minute) // the lock, and then a breaker's pause
		assert.Empty(t, f.Events(fleet.CodeAgentDead))
		passFor(2 * time.Minute)
		assert.Len(t, f.Events(fleet.CodeAgentDead), 1)
	})
}
