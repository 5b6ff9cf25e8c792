package compat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestImportsRunOneWay(t *testing.T) {
	const drivers, programs = `neo4j-go-driver|modernc\.org`, `prometheus|cobra|pflag|huma/`
	for packages, forbidden := range map[string]string{
		"./internal/driver":       `lubdub/(pkg|internal/records)|` + drivers,
		"./pkg/fleet":             `internal/records|` + drivers,
		"./internal/records":      `pkg/(heartbeat|failover|delegation|store)|` + drivers,
		"./pkg/heartbeat":         `pkg/(failover|delegation|store)|yaml|` + drivers,
		"./pkg/failover":          `pkg/(heartbeat|delegation|store)|` + drivers,
		"./pkg/delegation":        `pkg/(heartbeat|store)|` + drivers,
		"./pkg/store/neo4jstore":  `internal/records|pkg/store/sqlitestore|modernc\.org`,
		"./pkg/store/sqlitestore": `internal/records|neo4j`,
		"./pkg/...":               programs,
		"./cmd/heartbeat-writer":  `prometheus|cobra|huma/`,
		"./cmd/failover-check":    `prometheus|cobra|huma/`,
		"./cmd/... ./pkg/...":     `^testing$|testify|internal/driver/memdriver`,
	} {
		deps := goList(t, append([]string{"-deps"}, strings.Fields(packages)...)...)
		assert.Greater(t, len(deps), 1, packages)
		for _, dep := range deps {
			assert.NotRegexp(t, forbidden, dep, "imported by %s", packages)
		}
	}
}
