package compat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestImportsRunOneWay(t *testing.T) {
	const drivers, programs = `neo4j-go-driver|modernc\.org`, `prometheus|cobra|pflag|huma/`
	for packages, forbidden := range map[string]string{
		"./internal/store/driver":   `lubdub/(pkg|internal/rules/records)|` + drivers,
		"./pkg/fleet":               `internal/rules/records|` + drivers,
		"./internal/rules/activity": `lubdub/internal/(records|health|plan)|` + drivers,
		"./internal/rules/records":  `pkg/(heartbeat|failover|delegation|store)|internal/(health|plan)|` + drivers,
		"./internal/rules/health":   `pkg/(heartbeat|failover|delegation|store)|internal/rules/plan|` + drivers,
		"./internal/rules/plan":     `pkg/(heartbeat|failover|delegation|store)|` + drivers,
		"./internal/api/...":        `internal/app`,
		"./pkg/heartbeat":           `pkg/(failover|delegation|store)|yaml|` + drivers,
		"./pkg/failover":            `pkg/(heartbeat|delegation|store)|` + drivers,
		"./pkg/delegation":          `pkg/(heartbeat|store)|` + drivers,
		"./pkg/store/neo4jstore":    `internal/rules/records|pkg/store/sqlitestore|modernc\.org`,
		"./pkg/store/sqlitestore":   `internal/rules/records|neo4j`,
		"./pkg/...":                 `internal/(server|app)|` + programs,
		"./cmd/heartbeat-writer":    `prometheus|cobra|huma/`,
		"./cmd/failover-check":      `prometheus|cobra|huma/`,
		"./cmd/... ./pkg/...":       `^testing$|testify|internal/store/driver/memdriver`,
	} {
		deps := goList(t, append([]string{"-deps"}, strings.Fields(packages)...)...)
		assert.Greater(t, len(deps), 1, packages)
		for _, dep := range deps {
			assert.NotRegexp(t, forbidden, dep, "imported by %s", packages)
		}
	}
}

// Without a context nothing can call a store, and without the rest nothing can wait, log or touch the system.
func TestTheRulesArePure(t *testing.T) {
	for _, pure := range []string{"./internal/rules/activity", "./internal/rules/health", "./internal/rules/plan"} {
		imports := goList(t, "-f", `{{join .Imports "\n"}}`, pure)
		assert.Contains(t, imports, "time", pure)
		for _, imported := range imports {
			assert.NotRegexp(t, `^(context|os|net|io|log|sync)\b|internal/base/timing`, imported, "imported by %s", pure)
		}
	}
}
