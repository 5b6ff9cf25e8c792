package heartbeat_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store/neo4jstore"
	"github.com/lubdub-go/lubdub/pkg/store/sqlitestore"
)

const (
	claimerFlag      = "LUBDUB_TEST_CLAIMER"
	processes        = 4
	claimersInEach   = 8
	contestedTasks   = 240
	contestingAgents = "a,b,c,d"
)

// TestMain runs the tests or, in a copy of the test binary, some claimers.
func TestMain(m *testing.M) {
	if os.Getenv(claimerFlag) == "" {
		for _, name := range []string{"LUBDUB_INSTANCE", "LUBDUB_INSTANCE_AGENTS", "LUBDUB_RELEASE"} {
			_ = os.Unsetenv(name) // the tests may themselves run under a sidecar
		}
		os.Exit(m.Run())
	}
	if err := runClaimers(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func TestThirtyTwoClaimersInFourProcesses(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s storetest.Store) {
		f := fleettest.New(t, s.Open(t))
		agents := strings.Split(contestingAgents, ",")
		// A server plans each new statement once for each caller that waits, which is not what is tested here.
		f.Add("warm-up")
		f.OK(f.Claim("a", heartbeat.WithInstance("none")).Complete(f.Ctx, ""))

		var want []string
		f.OK(storeio.From(f.DB).Update(f.Ctx, func(tx *records.Tx) error {
			for i := range contestedTasks {
				task := fleet.Task{ID: fmt.Sprint(i), Priority: records.Priorities()[i%3]}
				if i%5 < len(agents) && i%2 == 0 {
					task.AssignedTo = agents[i%5]
				}
				want = append(want, tx.AddTask(task).ID)
			}
			return nil
		}))

		var children []*exec.Cmd
		var gates []func() error
		for range processes {
			child := exec.CommandContext(f.Ctx, fleettest.Must(os.Executable()))
			child.Env = append(s.Env(), claimerFlag+"=1", "GORACE=atexit_sleep_ms=0", "GOCOVERDIR="+t.TempDir())
			child.Stdout, child.Stderr = new(bytes.Buffer), new(bytes.Buffer)
			gates = append(gates, fleettest.Must(child.StdinPipe()).Close)
			require.NoError(t, child.Start())
			children = append(children, child)
		}
		assert.Eventually(t, func() bool { return len(f.Instances()) == processes }, time.Minute, 20*time.Millisecond)
		for _, open := range gates {
			f.OK(open())
		}
		var won []string
		for _, child := range children {
			assert.NoError(t, child.Wait(), "%s", child.Stderr)
			won = append(won, strings.Fields(fmt.Sprint(child.Stdout))...)
		}
		assert.ElementsMatch(t, want, won)
		assert.Empty(t, fleettest.Must(f.Op.Queues(f.Ctx)))
	})
}

// runClaimers beats for every agent, waits for stdin to close, and then empties
// the queues. It prints the id of each task that it completes.
func runClaimers() error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	db, wire := openTapped()
	defer db.Close()
	agents := strings.Split(contestingAgents, ",")
	writer := fleettest.Must(heartbeat.NewWriter(db, agents))
	if err := answered(ctx, func() error { return writer.Beat(ctx) }); err != nil {
		return err
	}
	_, _ = os.Stdin.Read(make([]byte, 1))

	errs := make([]error, claimersInEach+1)
	var claimers, beats sync.WaitGroup
	beating, stopBeating := context.WithCancel(ctx)
	beats.Go(func() {
		for errs[claimersInEach] == nil && timing.Sleep(beating, 10*time.Millisecond) {
			errs[claimersInEach] = answered(ctx, func() error { return writer.Beat(ctx) })
		}
	})
	for i := range claimersInEach {
		claimers.Go(func() { errs[i] = claimAll(ctx, heartbeat.NewAgent(db, agents[i%len(agents)], as(writer))) })
	}
	claimers.Wait()
	stopBeating()
	beats.Wait()
	return errors.Join(append(errs, wire.check())...)
}

// claimAll hands some tasks back once, so that releases join the contest. With
// no one else releasing, a task won twice shows as a lost claim or a wrong token.
func claimAll(ctx context.Context, agent *heartbeat.Agent) error {
	for {
		var c *heartbeat.Claim
		err := answered(ctx, func() (err error) { c, err = agent.Claim(ctx); return err })
		if errors.Is(err, fleet.ErrNoTask) {
			return nil
		} else if err != nil {
			return err
		}
		switch handBack := strings.HasSuffix(c.ID, "7"); {
		case handBack && c.Token == 1:
			err = answered(ctx, func() error { return c.Release(ctx) })
		case handBack && c.Token == 3, !handBack && c.Token == 1:
			err = errors.Join(
				answered(ctx, func() error { return c.Progress(ctx, heartbeat.Progress{Step: "working"}) }),
				answered(ctx, func() error { return c.Complete(ctx, "done") }))
			fmt.Println(c.ID)
		default:
			err = fmt.Errorf("task %s came with token %d", c.ID, c.Token)
		}
		if err != nil {
			return err
		}
	}
}

// answered repeats a verb that timed out, as it may on a starved machine.
func answered(ctx context.Context, verb func() error) error {
	for {
		if err := verb(); !errors.Is(err, fleet.ErrUnavailable) || !timing.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

func openTapped() (*fleet.DB, *wiretap) {
	if path := os.Getenv("LUBDUB_DB"); path != "" {
		return fleettest.Must(sqlitestore.Open(path)), nil
	}
	login := neo4j.BasicAuth(os.Getenv("NEO4J_USER"), os.Getenv("NEO4J_PASSWORD"), "")
	tap := &wiretap{DriverWithContext: fleettest.Must(neo4j.NewDriverWithContext(os.Getenv("NEO4J_URI"), login))}
	return neo4jstore.FromDriver(tap, ""), tap
}

// wiretap is a driver that sees the deadlocks which the store retries in silence.
type wiretap struct {
	neo4j.DriverWithContext
	replies, deadlocks atomic.Int64
}

func (w *wiretap) NewSession(ctx context.Context, config neo4j.SessionConfig) neo4j.SessionWithContext {
	config.BoltLogger = w
	return w.DriverWithContext.NewSession(ctx, config)
}

func (w *wiretap) LogClientMessage(string, string, ...any) {}

func (w *wiretap) LogServerMessage(_, format string, args ...any) {
	w.replies.Add(1)
	if strings.HasPrefix(format, "FAILURE") && strings.Contains(fmt.Sprintf(format, args...), "DeadlockDetected") {
		w.deadlocks.Add(1)
	}
}

func (w *wiretap) check() error {
	if w != nil && (w.replies.Load() == 0 || w.deadlocks.Load() > 0) {
		return fmt.Errorf("%d deadlocks in %d replies", w.deadlocks.Load(), w.replies.Load())
	}
	return nil
}

// The test above is worth something only if the wiretap can hear a deadlock.
func TestTheWiretapHearsADeadlock(t *testing.T) {
	server, ctx := storetest.Neo4j(t).Neo4j, t.Context()
	server.Query(t, "CREATE (:Pair {n: 0}), (:Pair {n: 1})", nil)
	tap := &wiretap{DriverWithContext: server.Driver()}
	var sides sync.WaitGroup
	both := make(chan struct{})
	for side := range 2 {
		session := tap.NewSession(ctx, neo4j.SessionConfig{})
		tx := fleettest.Must(session.BeginTransaction(ctx))
		lock := func(n int) {
			if result, err := tx.Run(ctx, "MATCH (p:Pair {n: $n}) SET p.locked = true", map[string]any{"n": n}); err == nil {
				_, _ = result.Consume(ctx)
			}
		}
		lock(side)
		sides.Go(func() {
			defer session.Close(ctx)
			<-both
			lock(1 - side)
		})
	}
	close(both)
	sides.Wait()
	assert.Positive(t, tap.deadlocks.Load())
}
