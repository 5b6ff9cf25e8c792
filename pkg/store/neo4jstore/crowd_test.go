package neo4jstore

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/clustertest"
	"github.com/lubdub-go/lubdub/internal/test/faultproxy"
	"github.com/lubdub-go/lubdub/internal/test/neo4jtest"
)

// crowded is a handle on a server that has too many first tries under way.
type crowded struct {
	*store
	t        *testing.T
	server   *clustertest.Cluster
	network  *faultproxy.Proxy
	disperse func()
}

func joinCrowd(t *testing.T) crowded {
	server := neo4jtest.Open(t)
	c := crowded{t: t, server: clustertest.Start(t, server.URI, 1)}
	c.network = faultproxy.Start(t, strings.TrimPrefix(c.server.URI("bolt", 0), "bolt://"))
	client, err := neo4j.NewDriverWithContext("bolt://"+c.network.Addr(), neo4j.BasicAuth(server.User, server.Password, ""))
	require.NoError(t, err)
	c.store = newStore(client, "")
	var others []neo4j.SessionWithContext
	c.disperse = func() {
		for _, session := range others {
			_ = session.Close(context.Background())
		}
	}
	t.Cleanup(func() { c.disperse(); _ = c.Close(); _ = client.Close(context.Background()) })
	for range sideBySide {
		session := server.Driver().NewSession(t.Context(), neo4j.SessionConfig{})
		others = append(others, session)
		tx, err := session.BeginTransaction(t.Context(), neo4j.WithTxMetadata(firstTryMark))
		require.NoError(t, err)
		_, err = tx.Run(t.Context(), "RETURN 1", nil)
		require.NoError(t, err)
	}
	require.NoError(t, c.load(driver.Mute, 0, time.Minute))
	c.line.waryFrom.Store(nil) // however slow this machine is
	return c
}

func (c crowded) load(kind driver.Kind, patience, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(driver.WithPatience(c.t.Context(), patience), timeout)
	defer cancel()
	_, err := c.Load(ctx, driver.Select{Kind: kind})
	return err
}

// loadInTheEnd repeats as a caller with patience does.
func (c crowded) loadInTheEnd(kind driver.Kind, patience time.Duration) error {
	if err := c.load(kind, patience, time.Minute); !errors.Is(err, driver.ErrWarmingUp) {
		return err
	}
	return c.load(kind, patience, time.Minute)
}

// count counts the statements that hold a text, and answers them with the code of an error, unless that is "".
func (c crowded) count(text, code string) *atomic.Int32 {
	var seen atomic.Int32
	c.server.SetHook(func(_ context.Context, cypher string) string {
		if !strings.Contains(cypher, text) {
			return ""
		}
		seen.Add(1)
		return code
	})
	return &seen
}

func (c crowded) slowFirstTry() {
	c.server.SetHook(func(ctx context.Context, _ string) string {
		timing.Sleep(ctx, 2*slowTry)
		return ""
	})
	require.NoError(c.t, c.load(driver.Instance, time.Hour, time.Minute))
}

func TestOnlyAFirstTryIsMarked(t *testing.T) {
	c := joinCrowd(t)
	const marked = "SHOW TRANSACTIONS YIELD metaData WHERE metaData.lubdub IS NOT NULL"
	for _, want := range []int{sideBySide + 1, sideBySide} {
		rows, err := c.retry(t.Context(), reads, marked, nil)
		require.NoError(t, err)
		assert.Len(t, rows, want)
	}
}

func TestAHandleThatMetNoTroubleDoesNotAskForRoom(t *testing.T) {
	c := joinCrowd(t)
	asked := c.count(marksStatement, "")
	require.NoError(t, c.load(driver.Task, time.Hour, time.Minute))
	assert.Zero(t, asked.Load())
}

func TestAFirstTryWaitsUntilTheCrowdHasGone(t *testing.T) {
	for name, trouble := range map[string]func(crowded){
		"after a slow one": crowded.slowFirstTry,
		"after a restart": func(c crowded) {
			require.NoError(c.t, c.load(driver.Task, 0, time.Minute))
			c.network.Refuse()
			require.ErrorIs(c.t, c.load(driver.Task, time.Hour, time.Minute), driver.ErrUnavailable)
			c.network.Pass()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := joinCrowd(t)
			trouble(c)
			sent := c.count(":Task", "")
			for !c.line.crowded.Load() {
				require.Error(t, c.load(driver.Task, time.Hour, time.Second))
			}
			require.ErrorIs(t, c.load(driver.Task, time.Hour, time.Second), driver.ErrWarmingUp)
			assert.Zero(t, sent.Load())

			c.disperse()
			require.NoError(t, c.loadInTheEnd(driver.Task, time.Hour))
		})
	}
}

func TestACrowdHoldsUpNoStatementThatHasRun(t *testing.T) {
	c := joinCrowd(t)
	c.slowFirstTry()
	require.NoError(t, c.load(driver.Mute, time.Hour, time.Minute))
}

func TestACrowdThatStaysIsOutwaited(t *testing.T) {
	c := joinCrowd(t)
	c.slowFirstTry()
	require.NoError(t, c.loadInTheEnd(driver.Task, time.Second))
	assert.True(t, c.line.crowded.Load())
}

func TestAServerThatWillNotListTransactionsHasRoom(t *testing.T) {
	c := joinCrowd(t)
	c.slowFirstTry()
	asked := c.count(marksStatement, forbidden)
	require.NoError(t, c.loadInTheEnd(driver.Task, time.Hour))
	assert.EqualValues(t, 1, asked.Load())
}

func TestASilentServerIsNotTakenToBeCrowded(t *testing.T) {
	c := joinCrowd(t)
	c.network.Silent()
	for range 2 {
		err := c.load(driver.Mute, time.Hour, 500*time.Millisecond)
		require.ErrorIs(t, err, driver.ErrUnavailable)
		assert.NotErrorIs(t, err, driver.ErrWarmingUp)
	}
}

func TestThePauseGrowsWithTheCrowdAndTheWait(t *testing.T) {
	assert.Equal(t, 240*time.Millisecond, longestPause(0, 3))
	assert.Equal(t, 8*time.Second, longestPause(time.Second, 100))
	assert.Equal(t, 5*time.Second, longestPause(10*time.Second, 3))
	assert.Equal(t, 15*time.Second, longestPause(time.Hour, 10_000))
}
