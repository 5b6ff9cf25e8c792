package neo4jtest_test

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"
	"testing"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
	"github.com/neo4j/neo4j-go-driver/v5/neo4j/config"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/neo4jtest"
)

func TestParallelTestsEachGetAnEmptyServer(t *testing.T) {
	for _, name := range []string{"a", "b", "c"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := neo4jtest.Open(t)
			s.Query(t, "CREATE (:Probe {owner: $name})-[:TO]->(:Probe {owner: $name})", map[string]any{"name": name})
			assert.Equal(t, []map[string]any{{"owner": name, "nodes": int64(2)}},
				s.Query(t, "MATCH (n) RETURN n.owner AS owner, count(n) AS nodes", nil))
		})
	}
}

func TestOpenIgnoresTheProductionVariable(t *testing.T) {
	t.Setenv("LUBDUB_TEST_NEO4J_URI", "")
	t.Setenv("NEO4J_URI", "not to be touched")
	t.Run("skips", func(t *testing.T) {
		neo4jtest.Open(t)
		t.Error("Open did not skip")
	})
}

func TestDropSchemaKeepsOnlyLookupIndexes(t *testing.T) {
	s := neo4jtest.Open(t)
	s.Query(t, "CREATE CONSTRAINT IF NOT EXISTS FOR (n:Probe) REQUIRE n.id IS UNIQUE", nil)
	s.Query(t, "CREATE INDEX IF NOT EXISTS FOR (n:Probe) ON (n.owner)", nil)

	s.DropSchema(t)

	assert.Empty(t, s.Query(t, "SHOW CONSTRAINTS", nil))
	assert.Equal(t, []map[string]any{{"type": "LOOKUP"}}, s.Query(t, "SHOW INDEXES YIELD type RETURN DISTINCT type", nil))
}

func TestServerChecksPasswordsAndSpeaksTLS(t *testing.T) {
	s := neo4jtest.Open(t)
	user, password := s.NewUser(t)
	pem, err := os.ReadFile(s.CA)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(pem))

	connect := func(scheme, password string) error {
		_, address, _ := strings.Cut(s.URI, "://")
		driver, err := neo4j.NewDriverWithContext(scheme+"://"+address, neo4j.BasicAuth(user, password, ""),
			func(c *config.Config) { c.TlsConfig = &tls.Config{RootCAs: roots} })
		require.NoError(t, err)
		defer func() { assert.NoError(t, driver.Close(t.Context())) }()
		return driver.VerifyConnectivity(t.Context())
	}
	for _, scheme := range []string{"bolt", "neo4j", "bolt+s", "neo4j+s"} {
		assert.NoError(t, connect(scheme, password), scheme)
	}
	assert.ErrorContains(t, connect("bolt", "wrong"), "Unauthorized")
}
