package neo4jstore_test

import (
	"context"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/clustertest"
	"github.com/lubdub-go/lubdub/internal/test/faultproxy"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store/neo4jstore"
)

const rotated = "the-new-password"

func rotate(t *testing.T, s storetest.Store, user string) {
	t.Helper()
	params := map[string]any{"user": user, "password": rotated}
	s.Neo4j.Query(t, "ALTER USER $user SET PASSWORD $password CHANGE NOT REQUIRED", params)
}

func TestARotatedPasswordConvictsNobodyAndLosesNothing(t *testing.T) {
	s := storetest.Neo4j(t)
	user, first := s.Neo4j.NewUser(t)
	var password atomic.Value
	password.Store(first)
	cluster := clustertest.Start(t, s.Neo4j.URI, 2)
	f := startBusyFleet(t, s, neo4jstore.Config{
		URI: cluster.URI("neo4j", 0), User: user, Password: first,
		ReloadPassword: func() (string, error) { return password.Load().(string), nil },
	})
	f.through(func() { rotate(t, s, user) }) // nobody has the new one yet
	f.through(func() {
		password.Store(rotated)
		cluster.Kill(0) // with every connection that the old one opened
		cluster.Elect(1)
	})
}

func TestACancelledReadLeavesItsConnectionOpen(t *testing.T) {
	s := storetest.Neo4j(t)
	user, password := s.Neo4j.NewUser(t)
	link := faultproxy.Start(t, strings.TrimPrefix(s.Neo4j.URI, "bolt://"))
	db := open(t, neo4jstore.Config{URI: "bolt://" + link.Addr(), User: user, Password: password})
	read := func(ctx context.Context) error {
		_, err := storeio.From(db).Read(ctx)
		return err
	}
	require.NoError(t, read(t.Context()))
	rotate(t, s, user)

	link.Delay(400 * time.Millisecond)
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(100*time.Millisecond, cancel)
	require.ErrorIs(t, read(ctx), context.Canceled)
	link.Pass()
	time.Sleep(time.Second) // for its reply, or the next read would need a second connection
	programtest.Until(t, "a read on the old connection", func() bool { return read(t.Context()) == nil })
}

func TestAPasswordFileIsReadAgainAfterARefusal(t *testing.T) {
	s := storetest.Neo4j(t)
	user, _ := s.Neo4j.NewUser(t)
	rotate(t, s, user)
	sh := programtest.New(t, "NEO4J_URI="+s.Neo4j.URI, "NEO4J_USER="+user)
	file := sh.Write("password", "the-old-password\n")
	sidecar := sh.With("NEO4J_PASSWORD_FILE="+file).Start("heartbeat-writer", "--agents", "writer", "--", "sleep", "600")
	sidecar.Await("refused the login")
	require.NoError(t, os.WriteFile(file, []byte(rotated+"\n"), 0o600))
	programtest.Until(t, "a beat", func() bool {
		return len(s.Neo4j.Query(t, "MATCH (a:Agent) WHERE a.infra_heartbeat IS NOT NULL RETURN a", nil)) > 0
	})
}

func TestALockedUserIsWaitedOut(t *testing.T) {
	s := storetest.Neo4j(t)
	user, password := s.Neo4j.NewUser(t)
	cluster := clustertest.Start(t, s.Neo4j.URI, 1)
	cfg := neo4jstore.Config{URI: cluster.URI("bolt", 0), User: user, Password: "not-the-password"}
	for range 3 {
		stale := heartbeat.NewAgent(open(t, cfg), "writer")
		for range 5 {
			require.ErrorIs(t, stale.Beat(t.Context()), fleet.ErrMisconfigured)
		}
	}
	require.Equal(t, 3, cluster.Logins(), "one for each handle, which is enough to lock the user")
	cfg.Password = password
	assert.NoError(t, beatWith(t, cfg))
}
