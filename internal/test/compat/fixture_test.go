package compat

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/neo4jtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
)

// graph is a whole Neo4j database, with properties sorted by type, since JSON has too few.
type graph struct {
	Schema []string
	Nodes  []node
	Links  []link
}

type node struct {
	Label    string
	Times    map[string]time.Time `json:",omitempty"`
	Integers map[string]int64     `json:",omitempty"`
	Others   map[string]any
}

type link struct {
	From, To int
	Type     string
}

// save writes a store's content as it is, with no help from the code under test.
func save(t *testing.T, s storetest.Store, name string) {
	if s.Neo4j == nil {
		pack(t, name+".db.gz", fleettest.Must(os.ReadFile(s.Path)))
		return
	}
	var g graph
	for _, query := range []string{
		"SHOW CONSTRAINTS YIELD name, createStatement WHERE name STARTS WITH 'lubdub' RETURN createStatement",
		"SHOW INDEXES YIELD name, createStatement, owningConstraint " +
			"WHERE name STARTS WITH 'lubdub' AND owningConstraint IS NULL RETURN createStatement",
	} {
		for _, row := range s.Neo4j.Query(t, query, nil) {
			g.Schema = append(g.Schema, row["createStatement"].(string))
		}
	}
	position := map[any]int{}
	for i, row := range s.Neo4j.Query(t,
		"MATCH (n) RETURN elementId(n) AS id, labels(n)[0] AS label, properties(n) AS props ORDER BY label", nil) {
		n := node{row["label"].(string), map[string]time.Time{}, map[string]int64{}, map[string]any{}}
		for key, value := range row["props"].(map[string]any) {
			switch value := value.(type) {
			case time.Time:
				n.Times[key] = value
			case int64:
				n.Integers[key] = value
			default:
				n.Others[key] = value
			}
		}
		position[row["id"]], g.Nodes = i, append(g.Nodes, n)
	}
	for _, row := range s.Neo4j.Query(t, "MATCH (a)-[r]->(b) RETURN elementId(a) AS a, elementId(b) AS b, type(r) AS type", nil) {
		g.Links = append(g.Links, link{position[row["a"]], position[row["b"]], row["type"].(string)})
	}
	pack(t, name+".graph.json.gz", fleettest.Must(json.Marshal(g)))
}

// onFixture runs test on each store, as a release left it.
func onFixture(t *testing.T, release string, test func(t *testing.T, s storetest.Store)) {
	for name, open := range map[string]func(testing.TB) storetest.Store{
		"sqlite": storetest.SQLite,
		// Not storetest.Neo4j, whose plans the fixture's schema would throw away.
		"neo4j": func(t testing.TB) storetest.Store { return storetest.Store{Neo4j: neo4jtest.Open(t)} },
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t)
			restore(t, s, fixtureOf(t, release))
			test(t, s)
		})
	}
}

func restore(t *testing.T, s storetest.Store, name string) {
	if s.Neo4j == nil {
		require.NoError(t, os.WriteFile(s.Path, unpack(name+".db.gz"), 0o600))
		return
	}
	var g graph
	require.NoError(t, json.Unmarshal(unpack(name+".graph.json.gz"), &g))
	s.Neo4j.DropSchema(t)
	for _, statement := range g.Schema {
		s.Neo4j.Query(t, statement, nil)
	}
	s.Neo4j.Query(t, "CALL db.awaitIndexes()", nil)
	ids := make([]any, len(g.Nodes))
	for i, n := range g.Nodes {
		for key, value := range n.Times {
			n.Others[key] = value.UTC()
		}
		for key, value := range n.Integers {
			n.Others[key] = value
		}
		ids[i] = s.Neo4j.Query(t, fmt.Sprintf("CREATE (n:%s $props) RETURN elementId(n) AS id", n.Label),
			map[string]any{"props": n.Others})[0]["id"]
	}
	for _, l := range g.Links {
		s.Neo4j.Query(t, fmt.Sprintf("MATCH (a), (b) WHERE elementId(a) = $a AND elementId(b) = $b CREATE (a)-[:%s]->(b)",
			l.Type), map[string]any{"a": ids[l.From], "b": ids[l.To]})
	}
}

func pack(t *testing.T, path string, content []byte) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	fleettest.Must(writer.Write(content))
	require.NoError(t, writer.Close())
	require.NoError(t, os.WriteFile(path, packed.Bytes(), 0o600))
}

func unpack(path string) []byte {
	return fleettest.Must(io.ReadAll(fleettest.Must(gzip.NewReader(bytes.NewReader(fleettest.Must(os.ReadFile(path)))))))
}

func readJSON(t *testing.T, path string, into any) {
	require.NoError(t, json.Unmarshal(fleettest.Must(os.ReadFile(path)), into))
}

func writeJSON(t *testing.T, path string, value any) {
	require.NoError(t, os.WriteFile(path, append(fleettest.Must(json.MarshalIndent(value, "", " ")), '\n'), 0o600))
}
