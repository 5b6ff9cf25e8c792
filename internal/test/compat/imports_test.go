package compat

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestImportsRunOneWay(t *testing.T) {
	const drivers, programs = `neo4j-go-driver|modernc\.org`, `prometheus|cobra|pflag|huma/`
	for packages, forbidden := range map[string]string{
		"./internal/store/driver":   `lubdub/(pkg|internal/rules/records)|` + drivers,
		"./pkg/fleet":               `internal/rules/records|` + drivers,
		"./internal/rules/...":      `pkg/(heartbeat|failover|delegation|store)|internal/(host|store/storeio)|` + drivers,
		"./internal/rules/activity": `internal/rules/(records|health|plan)`,
		"./internal/rules/records":  `internal/rules/(health|plan)`,
		"./internal/rules/health":   `internal/rules/plan`,
		"./internal/api/...":        `internal/app`,
		"./pkg/heartbeat":           `pkg/(failover|delegation|store)|yaml|` + drivers,
		"./pkg/failover":            `pkg/(heartbeat|delegation|store)|` + drivers,
		"./pkg/delegation":          `pkg/(heartbeat|store)|` + drivers,
		"./pkg/store/neo4jstore":    `internal/rules/records|pkg/store/sqlitestore|modernc\.org`,
		"./pkg/store/sqlitestore":   `internal/rules/records|neo4j`,
		"./pkg/...":                 `internal/(api|app)\b|internal/proc$|` + programs,
		"./cmd/heartbeat-writer":    `cobra`,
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
	harmless := map[string]string{"policy": "io", "records": "sync"} // for io.EOF, and for a cache of reflection
	for _, pure := range goList(t, "./internal/rules/...") {
		imports := goList(t, "-f", `{{join .Imports "\n"}}`, pure)
		assert.Contains(t, imports, "time", pure)
		for _, imported := range imports {
			if harmless[path.Base(pure)] != imported {
				assert.NotRegexp(t, `^(context|os|net|io|log|sync)\b|internal/base/timing`, imported, "imported by %s", pure)
			}
		}
	}
}
