// Package example keeps the documentation's examples short.
package example

import (
	"context"
	"os"
	"path/filepath"

	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/store/sqlitestore"
)

const fleetFile = `
agents:
  main: {standby: [ops]}
  ops: {}
  writer:
    timeout_seconds: 600
    models: {complex: [opus, sonnet]}
`

// Fleet returns a throwaway fleet of main, ops and writer, with the task
// "post-1" waiting for writer. done removes it.
func Fleet() (ctx context.Context, db *fleet.DB, done func()) {
	ctx, folder := context.Background(), Must(os.MkdirTemp("", "lubdub-example-"))
	db = Must(sqlitestore.Open(filepath.Join(folder, "fleet.db")))
	Must(failover.NewOperator(db).Apply(ctx, []byte(fleetFile)))
	Must(delegation.Enqueue(ctx, db, delegation.Request{ID: "post-1", To: "writer", Description: "Draft the launch post"}))
	return ctx, db, func() {
		Check(db.Close())
		Check(os.RemoveAll(folder))
	}
}

// Must stands for a program's own handling of an error.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Check is Must for a call that returns only an error.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}
