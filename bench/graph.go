package main

import (
	"context"
	"fmt"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
	"github.com/neo4j/neo4j-go-driver/v5/neo4j/config"
	"github.com/neo4j/neo4j-go-driver/v5/neo4j/notifications"

	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/store/neo4jstore"
)

type params = map[string]any

// graph is the Neo4j site. Its driver runs the statements that lubdub is measured beside.
type graph struct {
	uri, password string
	driver        neo4j.DriverWithContext
	handle        *fleet.DB
}

func openGraph(ctx context.Context, uri, password string) *graph {
	driver := must(neo4j.NewDriverWithContext(uri, neo4j.BasicAuth("neo4j", password, ""), func(c *config.Config) {
		c.TelemetryDisabled, c.NotificationsMinSeverity = true, notifications.DisabledLevel
	}))
	check(driver.VerifyConnectivity(ctx))
	return &graph{uri: uri, password: password, driver: driver,
		handle: must(neo4jstore.Open(neo4jstore.Config{URI: uri, Password: password}))}
}

func (g *graph) db() *fleet.DB { return g.handle }

func (g *graph) env() []string { return []string{"NEO4J_URI=" + g.uri, "NEO4J_PASSWORD=" + g.password} }

// try runs a statement in the driver's fastest way, with the client's time as $now.
func (g *graph) try(ctx context.Context, cypher string, args params) ([]*neo4j.Record, error) {
	if args != nil {
		args["now"] = time.Now().UTC()
	}
	session := g.driver.NewSession(ctx, neo4j.SessionConfig{FetchSize: neo4j.FetchAll})
	defer func() { _ = session.Close(ctx) }()
	result, err := session.Run(ctx, cypher, args)
	if err != nil {
		return nil, err
	}
	return result.Collect(ctx)
}

// run is try, repeated after a deadlock.
func (g *graph) run(ctx context.Context, cypher string, args params) []*neo4j.Record {
	for {
		if rows, err := g.try(ctx, cypher, args); !neo4j.IsNeo4jError(err) || !neo4j.IsRetryable(err) {
			return must(rows, err)
		}
	}
}

// wipe keeps the schema, and the record that says it is there.
func (g *graph) wipe(ctx context.Context) {
	g.run(ctx, "MATCH (n) WHERE NOT (n:LubdubMeta AND n.key = 'format') "+
		"CALL (n) { DETACH DELETE n } IN TRANSACTIONS OF 10000 ROWS", nil)
}

func (g *graph) clone(ctx context.Context, template string, first, last int, id string, numbered map[string]string) {
	copied := "id: $id + i, lubdub_order: t.lubdub_order + i"
	for name := range numbered {
		copied += fmt.Sprintf(", %s: $numbered.%[1]s + i", name)
	}
	g.run(ctx, `MATCH (template:Task {id: $template}) WITH properties(template) AS t UNWIND range($first, $last) AS i
		CALL (t, i) { CREATE (copy:Task) SET copy = t {.*, `+copied+`} } IN TRANSACTIONS OF 10000 ROWS`,
		params{"template": template, "first": first, "last": last, "id": id, "numbered": numbered})
}

func (g *graph) drop(ctx context.Context, status fleet.TaskStatus) {
	g.run(ctx, "MATCH (t:Task {status: $status}) CALL (t) { DETACH DELETE t } IN TRANSACTIONS OF 10000 ROWS",
		params{"status": string(status)})
}

func (g *graph) stampAgents(ctx context.Context) {
	g.run(ctx, "MATCH (a:Agent) SET a.last_heartbeat = $now", params{})
}
