// Package fleet has the values that callers hold: a store's handle, tasks,
// events, and the errors that the other packages return.
//
// The store is the authority on every fact and on time. Open one with package
// store, neo4jstore or sqlitestore. Structs here gain fields over time, so
// write their literals with field names.
package fleet

import "github.com/lubdub-go/lubdub/internal/store/driver"

// DB is a handle on a fleet's store. It connects at first use, reconnects by
// itself, and is safe for concurrent use. No call to the store outlasts its
// context, or waits more than 10 seconds for a store that shows no progress.
type DB struct{ sealed } //nolint:unused // driver.HandleOf reads it

type sealed = driver.Sealed //nolint:unused // the alias keeps the field unexported

// Close releases the store's connections.
func (db *DB) Close() error { return driver.HandleOf(db).Store().Close() }

// String names the store, without its secrets.
func (db *DB) String() string { return driver.HandleOf(db).Store().String() }
