// Package storetest runs a test once on each store.
package storetest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/neo4jtest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/store/neo4jstore"
	"github.com/lubdub-go/lubdub/pkg/store/sqlitestore"
)

// Store is an empty store that one test has to itself.
type Store struct {
	Path  string            // of the SQLite file; empty on Neo4j
	Neo4j *neo4jtest.Server // nil on SQLite
}

// Everywhere reports whether tests that need no particular store are to run on every one.
func Everywhere() bool { return os.Getenv("LUBDUB_TEST_EVERY_STORE") != "" }

// Any runs a test that needs a real store, but no particular one, on SQLite. With [Everywhere] it is [Each].
func Any(t *testing.T, test func(t *testing.T, s Store)) {
	t.Helper()
	if Everywhere() {
		Each(t, test)
		return
	}
	test(t, SQLite(t))
}

// Each runs test on SQLite and then, if there is a test server, on Neo4j, where tests have to take turns.
func Each(t *testing.T, test func(t *testing.T, s Store)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("neo4j", func(t *testing.T) { test(t, Neo4j(t)) })
}

// SQLite returns a file that does not exist yet.
func SQLite(t testing.TB) Store { return Store{Path: filepath.Join(t.TempDir(), "fleet.db")} }

// Neo4j returns the test server, warm and emptied, or skips t.
func Neo4j(t testing.TB) Store {
	t.Helper()
	s := Store{Neo4j: neo4jtest.Open(t)}
	db := s.Open(t)
	Warm(db)
	require.NoError(t, db.Close())
	s.Neo4j.Wipe(t) // the set-up has stored its format
	return s
}

// Open returns a new handle, as another process would have. It is closed when t ends.
func (s Store) Open(t testing.TB) *fleet.DB {
	t.Helper()
	var db *fleet.DB
	var err error
	if s.Neo4j != nil {
		db, err = neo4jstore.Open(neo4jstore.Config{URI: s.Neo4j.URI, User: s.Neo4j.User, Password: s.Neo4j.Password})
	} else {
		db, err = sqlitestore.Open(s.Path)
	}
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Env returns the variables that point a program at the store.
func (s Store) Env() []string {
	if s.Neo4j != nil {
		return s.Neo4j.Env()
	}
	return []string{"LUBDUB_DB=" + s.Path}
}
