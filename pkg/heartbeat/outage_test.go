package heartbeat_test

import (
	"context"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/faultproxy"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store/neo4jstore"
)

// behindProxy returns a fleet on Neo4j whose DB goes through a proxy, and a view of it that does not.
func behindProxy(t *testing.T) (proxied, direct *fleettest.Fleet, _ *faultproxy.Proxy) {
	s := storetest.Neo4j(t)
	proxy := faultproxy.Start(t, fleettest.Must(url.Parse(s.Neo4j.URI)).Host)
	db := fleettest.Must(
		neo4jstore.Open(neo4jstore.Config{URI: "bolt://" + proxy.Addr(), User: s.Neo4j.User, Password: s.Neo4j.Password}))
	t.Cleanup(func() { _ = db.Close() })
	return fleettest.New(t, db), fleettest.New(t, s.Open(t)), proxy
}

func TestRepliesLostOnTheWire(t *testing.T) {
	f, direct, proxy := behindProxy(t)
	f.NothingFor("main")
	f.Add("1", "2", "3")
	agent := f.Agent("main")
	// The store may repeat a statement by itself; if it does not, the caller does.
	losing := func(text string, verb func() error) {
		t.Helper()
		dropped := proxy.DroppedReplies()
		proxy.DropReplyTo(text)
		if err := verb(); err != nil {
			require.ErrorIs(t, err, fleet.ErrUnavailable)
			f.OK(verb())
		}
		require.Equal(t, dropped+1, proxy.DroppedReplies())
	}
	var c *heartbeat.Claim
	losing("lubdub_claimant", func() (err error) { c, err = agent.Claim(f.Ctx); return err })
	assert.Equal(t, []any{"1", int64(1)}, []any{c.ID, c.Token})
	losing("halfway", func() error { return c.Progress(f.Ctx, heartbeat.Progress{Checkpoint: "halfway"}) })
	losing("the result", func() error { return c.Complete(f.Ctx, "the result") })
	c = fleettest.Must(agent.Claim(f.Ctx))
	losing("boom", func() error { return c.Fail(f.Ctx, errBoom) })

	assert.Equal(t, "the result", direct.Task("1").Results)
	assert.Equal(t, 1, direct.Task("2").Attempts)
	assert.Equal(t, fleet.Pending, direct.Task("3").Status)
}

func TestNoVerbSucceedsOrHangsWhileNeo4jIsAway(t *testing.T) {
	f, direct, proxy := behindProxy(t)
	for name, outage := range map[string]func(){"refusing": proxy.Refuse, "silent": proxy.Silent} {
		f.Add(name)
		writer, agent := f.Up("main"), f.Agent("main")
		c := f.Claim("main")
		task, member := direct.Task(name), direct.Member("main")

		outage()
		for i, verb := range []func(context.Context) error{
			writer.Beat, agent.Beat, c.Release,
			func(ctx context.Context) error { return errorOf(agent.Claim(ctx)) },
			func(ctx context.Context) error { return c.Progress(ctx, heartbeat.Progress{Step: "s"}) },
			func(ctx context.Context) error { return c.Complete(ctx, "done") },
			func(ctx context.Context) error { return writer.ReportExit(ctx, heartbeat.Exit{}) },
		} {
			ctx, cancel := context.WithTimeout(f.Ctx, 100*time.Millisecond)
			began := time.Now()
			assert.ErrorIs(t, verb(ctx), fleet.ErrUnavailable, "%s, verb %d", name, i)
			assert.Less(t, time.Since(began), driver.CallTimeout/2, "%s, verb %d ignored its deadline", name, i)
			cancel()
		}
		assert.Equal(t, task, direct.Task(name))
		assert.Equal(t, member, direct.Member("main"))

		proxy.Pass()
		f.OK(writer.Beat(f.Ctx))
		f.OK(c.Complete(f.Ctx, "done"))
	}
}

func TestAWriterStopsAtOnceOnASilentConnection(t *testing.T) {
	f, _, proxy := behindProxy(t)
	writer := f.Up("main")
	proxy.Silent()
	f.Store.Calls()
	stop := start(f, writer.Run)
	require.Eventually(t, func() bool { return f.Store.Calls() != fleettest.Calls{} }, time.Minute, 50*time.Millisecond)
	began := time.Now()
	stop()
	assert.Less(t, time.Since(began), driver.CallTimeout/2, "it waited for the call's deadline")
}
