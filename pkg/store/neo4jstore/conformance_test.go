package neo4jstore_test

import (
	"testing"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/driver/drivertest"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
)

func TestConformance(t *testing.T) {
	drivertest.Run(t, func(t *testing.T) func() driver.Store {
		empty := storetest.Neo4j(t)
		return func() driver.Store { return storeio.Backend(empty.Open(t)) }
	})
}
