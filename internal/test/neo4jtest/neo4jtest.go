// Package neo4jtest lends tests the throwaway server of scripts/neo4j.sh.
//
// It wipes that server, so it reads only the LUBDUB_TEST_NEO4J_* variables and
// never NEO4J_URI. Community Edition has a single database, so tests take turns,
// across processes too.
package neo4jtest

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
	"github.com/stretchr/testify/require"
)

const queryTimeout = 2 * time.Minute

// Server is a Neo4j server that one test has to itself.
type Server struct {
	URI      string
	User     string
	Password string
	CA       string // path of the PEM certificate that signed the server's

	driver neo4j.DriverWithContext
}

// Open waits for the server to be free, deletes its data and holds it until t
// ends. The schema stays; see [Server.DropSchema]. Without a server it skips t.
func Open(t testing.TB) *Server {
	t.Helper()
	s := &Server{
		URI:      os.Getenv("LUBDUB_TEST_NEO4J_URI"),
		User:     "neo4j",
		Password: os.Getenv("LUBDUB_TEST_NEO4J_PASSWORD"),
		CA:       os.Getenv("LUBDUB_TEST_NEO4J_CA"),
	}
	if s.URI == "" {
		t.Skip(`SKIPPED, NO NEO4J: LUBDUB_TEST_NEO4J_URI is unset. ` +
			`Run scripts/test.sh, or first: eval "$(scripts/neo4j.sh start)"`)
	}
	takeTurn(t, s.URI)

	var err error
	s.driver, err = neo4j.NewDriverWithContext(s.URI, neo4j.BasicAuth(s.User, s.Password, ""))
	require.NoError(t, err, "LUBDUB_TEST_NEO4J_URI")
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
		defer cancel()
		_ = s.driver.Close(ctx) // fault tests may have killed the server
	})

	s.Wipe(t)
	return s
}

// Wipe deletes the server's data.
func (s *Server) Wipe(t testing.TB) {
	t.Helper()
	s.Query(t, "MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS OF 10000 ROWS", nil)
}

// Env returns the variables that point a lubdub program at the server.
func (s *Server) Env() []string {
	return []string{"NEO4J_URI=" + s.URI, "NEO4J_USER=" + s.User, "NEO4J_PASSWORD=" + s.Password}
}

// Driver returns a connected driver, which is closed when the test ends.
func (s *Server) Driver() neo4j.DriverWithContext { return s.driver }

// Query runs one auto-commit statement and returns its rows. An error fails t.
func (s *Server) Query(t testing.TB, cypher string, params map[string]any) []map[string]any {
	t.Helper()
	// Not t.Context, which has ended by the time cleanups run.
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	session := s.driver.NewSession(ctx, neo4j.SessionConfig{})
	defer func() { _ = session.Close(ctx) }()

	result, err := session.Run(ctx, cypher, params)
	require.NoError(t, err, cypher)
	records, err := result.Collect(ctx)
	require.NoError(t, err, cypher)

	rows := make([]map[string]any, len(records))
	for i, record := range records {
		rows[i] = record.AsMap()
	}
	return rows
}

// DropSchema drops every constraint, and every index that a new database lacks.
func (s *Server) DropSchema(t testing.TB) {
	t.Helper()
	for _, row := range s.Query(t, "SHOW CONSTRAINTS YIELD name", nil) {
		s.Query(t, "DROP CONSTRAINT $name", row)
	}
	for _, row := range s.Query(t, "SHOW INDEXES YIELD name, type WHERE type <> 'LOOKUP' RETURN name", nil) {
		s.Query(t, "DROP INDEX $name", row)
	}
}

// NewUser creates a user that lasts until t ends. Tests of wrong passwords need
// one, because failed logins lock the user out for everyone.
func (s *Server) NewUser(t testing.TB) (name, password string) {
	t.Helper()
	name, password = "test_"+strings.ToLower(rand.Text()), rand.Text()
	params := map[string]any{"name": name, "password": password}
	s.Query(t, "CREATE USER $name SET PASSWORD $password CHANGE NOT REQUIRED", params)
	t.Cleanup(func() { s.Query(t, "DROP USER $name IF EXISTS", params) })
	return name, password
}
