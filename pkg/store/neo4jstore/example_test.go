package neo4jstore_test

import (
	"context"
	"fmt"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"

	"github.com/lubdub-go/lubdub/internal/test/example"
	"github.com/lubdub-go/lubdub/pkg/store/neo4jstore"
)

func ExampleOpen() {
	db := example.Must(neo4jstore.Open(neo4jstore.Config{URI: "bolt://localhost:7687", Password: "secret", Database: "agents"}))
	defer db.Close()
	fmt.Println(db) // it has not connected yet
	// Output: Neo4j at bolt://localhost:7687 (database agents)
}

func ExampleFromDriver() {
	driver := example.Must(neo4j.NewDriverWithContext("bolt://localhost:7687", neo4j.BasicAuth("neo4j", "secret", "")))
	defer driver.Close(context.Background())

	db := neo4jstore.FromDriver(driver, "")
	defer db.Close() // the driver stays open
	fmt.Println(db)
	// Output: Neo4j at bolt://localhost:7687
}
