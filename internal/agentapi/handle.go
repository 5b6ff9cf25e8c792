package agentapi

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// SocketOnly returns the handle of a program that has a socket and no store. An agent's verbs find the socket in it,
// by [ClientOf]. Whatever needs the store itself fails with why.
func SocketOnly(path string, why error) *fleet.DB {
	return storeio.Wrap(noStore{NewClient(path), path, why})
}

// ClientOf returns the socket of a handle that SocketOnly made, and why it has no store. For any other, why is nil.
func ClientOf(db *fleet.DB) (_ Client, why error) {
	s, _ := storeio.Backend(db).(noStore)
	return s.client, s.why
}

type noStore struct {
	client Client
	path   string
	why    error
}

func (s noStore) Beat(context.Context, driver.Beat) (driver.Beaten, error) {
	return driver.Beaten{}, s.why
}
func (s noStore) Take(context.Context, driver.Take) (driver.Taken, error) {
	return driver.Taken{}, s.why
}
func (s noStore) Commit(context.Context, driver.Commit) (time.Time, error) { return time.Time{}, s.why }
func (s noStore) String() string                                           { return "the socket " + s.path }

func (s noStore) Load(context.Context, ...driver.Select) (driver.Snapshot, error) {
	return driver.Snapshot{}, s.why
}

func (s noStore) Close() error {
	s.client.Close()
	return nil
}
