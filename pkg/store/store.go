// Package store opens the store that the environment names.
//
// It links both stores. A program that needs only one imports neo4jstore or sqlitestore instead.
package store

import (
	"context"

	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// FromEnv returns a handle on Neo4j if NEO4J_URI, NEO4J_PASSWORD or
// NEO4J_PASSWORD_FILE is set, else on the embedded store in LUBDUB_DB, else on the
// monitor at LUBDUB_URL, with LUBDUB_TOKEN, else on $XDG_STATE_HOME/lubdub/fleet.db.
// It never falls back from one to another.
// It also reads NEO4J_USER (or NEO4J_USERNAME), NEO4J_DATABASE and NEO4J_CA_FILE.
// An empty variable counts as unset.
//
// A sidecar keeps the password from its child. There, packages heartbeat and delegation
// work through its socket, and anything else fails with [fleet.ErrMisconfigured].
//
// The handle connects at first use, so a program can start while its store is
// away. Settings that cannot be right fail here, with [fleet.ErrMisconfigured].
func FromEnv(ctx context.Context) (*fleet.DB, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return storeenv.OpenForAgent(storeenv.Choice{})
}
