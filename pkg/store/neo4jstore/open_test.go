package neo4jstore_test

import (
	"crypto/x509"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/neo4jtest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store/neo4jstore"
)

func beatWith(t *testing.T, cfg neo4jstore.Config) error {
	t.Helper()
	db, err := neo4jstore.Open(cfg)
	require.NoError(t, err)
	defer func() { assert.NoError(t, db.Close()) }()
	return heartbeat.NewAgent(db, "writer").Beat(t.Context())
}

func TestConnecting(t *testing.T) {
	server := neo4jtest.Open(t)
	pem, err := os.ReadFile(server.CA)
	require.NoError(t, err)
	ca := x509.NewCertPool()
	require.True(t, ca.AppendCertsFromPEM(pem))
	config := func(scheme string) neo4jstore.Config {
		return neo4jstore.Config{URI: strings.Replace(server.URI, "bolt", scheme, 1), Password: server.Password}
	}

	for _, scheme := range []string{"bolt", "neo4j", "bolt+s", "neo4j+s", "bolt+ssc"} {
		t.Run(scheme, func(t *testing.T) {
			server.Query(t, "MATCH (a:Agent) DELETE a", nil)
			cfg := config(scheme)
			if strings.HasSuffix(scheme, "+s") {
				cfg.RootCAs = ca
			}
			require.NoError(t, beatWith(t, cfg))
			assert.Len(t, server.Query(t, "MATCH (a:Agent) WHERE a.last_heartbeat IS :: ZONED DATETIME NOT NULL RETURN a",
				nil), 1)
		})
	}
	for _, scheme := range []string{"bolt+s", "neo4j+s"} {
		t.Run(scheme+" without the private CA", func(t *testing.T) {
			err := beatWith(t, config(scheme))
			require.ErrorIs(t, err, fleet.ErrMisconfigured)
			assert.Contains(t, fleet.Hint(err), "NEO4J_CA_FILE")
		})
	}
	for _, scheme := range []string{"bolt", "neo4j"} {
		t.Run(scheme+" with a wrong password", func(t *testing.T) {
			cfg := config(scheme)
			cfg.User, _ = server.NewUser(t)
			cfg.Password = "not-the-password"
			err := beatWith(t, cfg)
			require.ErrorIs(t, err, fleet.ErrMisconfigured)
			assert.Contains(t, fleet.Hint(err), "Check NEO4J_USER and NEO4J_PASSWORD")
			assert.NotContains(t, errs.Text(err), cfg.Password)
		})
		t.Run(scheme+" with an unknown database", func(t *testing.T) {
			cfg := config(scheme)
			cfg.Database = "nowhere"
			err := beatWith(t, cfg)
			require.ErrorIs(t, err, fleet.ErrMisconfigured)
			assert.Contains(t, fleet.Hint(err), "NEO4J_DATABASE")
		})
	}
	t.Run("repeating a refused login does not lock the user", func(t *testing.T) {
		cfg := config("bolt")
		user, password := server.NewUser(t)
		cfg.User, cfg.Password = user, "not-the-password"
		db, err := neo4jstore.Open(cfg)
		require.NoError(t, err)
		defer func() { _ = db.Close() }()
		for range 5 {
			require.ErrorIs(t, heartbeat.NewAgent(db, "writer").Beat(t.Context()), fleet.ErrMisconfigured)
		}
		cfg.Password = password
		assert.NoError(t, beatWith(t, cfg))
	})
	t.Run("the application's driver stays open", func(t *testing.T) {
		db := neo4jstore.FromDriver(server.Driver(), "")
		require.NoError(t, heartbeat.NewAgent(db, "writer").Beat(t.Context()))
		require.NoError(t, db.Close())
		assert.NoError(t, server.Driver().VerifyConnectivity(t.Context()))
	})
}

func TestAMalformedURIIsRefusedWithoutBeingRepeated(t *testing.T) {
	for uri, cause := range map[string]string{
		"bolt://neo4j:hunter2@127.0.0.1:1":    "login",
		"bolt://neo4j:hunter2/%zz@127.0.0.1":  "login",
		"bolt://127.0.0.1:hunter2":            "not a URI",
		"hunter2":                             "starts with none of",
		"http://127.0.0.1:1/?secret=hunter2":  "starts with none of",
		"bolt://":                             "no host",
		"neo4j://127.0.0.1:1/hunter2":         "NEO4J_DATABASE",
		"bolt://127.0.0.1:1?password=hunter2": "options",
	} {
		_, err := neo4jstore.Open(neo4jstore.Config{URI: uri})
		require.ErrorIs(t, err, fleet.ErrMisconfigured, uri)
		assert.ErrorContains(t, err, cause, uri)
		assert.NotContains(t, errs.Text(err), "hunter2")
	}
}

func TestACAIsNotIgnoredOnAPlainConnection(t *testing.T) {
	_, err := neo4jstore.Open(neo4jstore.Config{URI: "bolt://127.0.0.1:1", RootCAs: x509.NewCertPool()})
	assert.Contains(t, fleet.Hint(err), "bolt+s://")
}

func TestANewerFormatIsRefused(t *testing.T) {
	s := storetest.Neo4j(t)
	s.Neo4j.Query(t, "CREATE (:LubdubMeta {key: 'format', format: 2})", nil)
	db := s.Open(t)
	_, readErr := failover.Check(t.Context(), db, failover.CheckOptions{})
	for _, err := range []error{readErr, heartbeat.NewAgent(db, "writer").Beat(t.Context())} {
		require.ErrorIs(t, err, fleet.ErrMisconfigured)
		assert.ErrorContains(t, err, "has format 2, and this release reads up to format 1")
	}
	assert.Len(t, s.Neo4j.Query(t, "MATCH (n) RETURN n", nil), 1)
}

func TestManyHandlesFinishTheSchemaAtOnce(t *testing.T) {
	s := storetest.Neo4j(t)
	s.Neo4j.DropSchema(t)
	// This is in the way as the index of a constraint whose creation was cut off is.
	s.Neo4j.Query(t, "CREATE INDEX lubdub_meta_key FOR (n:LubdubMeta) ON (n.key)", nil)
	var starts sync.WaitGroup
	for range 8 {
		agent := heartbeat.NewAgent(s.Open(t), "writer")
		starts.Go(func() { assert.NoError(t, agent.Beat(t.Context())) })
	}
	starts.Wait()
	assert.Len(t, s.Neo4j.Query(t, "MATCH (a:Agent) RETURN a", nil), 1)
	assert.Equal(t, []map[string]any{{"format": int64(1)}},
		s.Neo4j.Query(t, "MATCH (m:LubdubMeta {key: 'format'}) RETURN m.format AS format", nil))
	assert.Len(t, s.Neo4j.Query(t, "SHOW CONSTRAINTS YIELD name "+
		"WHERE name IN ['lubdub_task_key', 'lubdub_task_claim', 'lubdub_meta_key'] RETURN name", nil), 3)
	assert.Empty(t, s.Neo4j.Query(t, "SHOW INDEXES YIELD name, state WHERE state <> 'ONLINE' RETURN name", nil))
}

// The race detector judges whether the driver is closed beside a session.
func TestAHandleMayBeClosedWhileItIsUsed(t *testing.T) {
	s := storetest.Neo4j(t)
	db := open(t, neo4jstore.Config{URI: s.Neo4j.URI, Password: s.Neo4j.Password})
	var using sync.WaitGroup
	var beats atomic.Int32
	var closed atomic.Bool
	for _, name := range []string{"a", "b", "c", "d"} {
		writer := fleettest.Must(heartbeat.NewWriter(db, []string{name}))
		using.Go(func() {
			for !closed.Load() && t.Context().Err() == nil {
				if writer.Beat(t.Context()) == nil {
					beats.Add(1)
				}
			}
		})
	}
	t.Cleanup(using.Wait)
	programtest.Until(t, "some beats", func() bool { return beats.Load() > 20 })
	require.NoError(t, db.Close())
	closed.Store(true)
	_, err := storeio.From(db).Read(t.Context())
	require.ErrorIs(t, err, fleet.ErrUnavailable)
	assert.ErrorContains(t, err, "the handle is closed")
}
