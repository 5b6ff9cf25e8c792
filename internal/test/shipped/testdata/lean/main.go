// Lean does one task on Neo4j, and imports no more than that takes.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store/neo4jstore"
)

func main() {
	ctx := context.Background()
	db, err := neo4jstore.Open(neo4jstore.Config{URI: os.Getenv("NEO4J_URI"), Password: os.Getenv("NEO4J_PASSWORD")})
	if err != nil {
		log.Fatal(err)
	}
	claim, err := heartbeat.NewAgent(db, "writer").Claim(ctx, heartbeat.WithWait(time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	if err := claim.Complete(ctx, "done"); err != nil {
		log.Fatal(err)
	}
}
