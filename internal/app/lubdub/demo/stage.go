package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// stage is the throwaway store, and the environment that points a worker at it.
type stage struct {
	db     *fleet.DB
	env    []string
	folder string // empty on Neo4j
}

func newStage(ctx context.Context, neo4j bool) (s *stage, err error) {
	s = &stage{env: slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "LUBDUB_") || !neo4j && strings.HasPrefix(variable, "NEO4J_")
	})}
	if !neo4j {
		if s.folder, err = os.MkdirTemp("", "lubdub-demo-"); err != nil {
			return nil, err
		}
		file := filepath.Join(s.folder, "fleet.db")
		s.env = append(s.env, "LUBDUB_DB="+file, "LUBDUB_LOCK_DIR="+s.folder)
		s.db, err = storeenv.Open(storeenv.Choice{File: file})
		return s, err
	}

	if s.db, err = storeenv.OpenNeo4j(); err != nil {
		return nil, err
	}
	found, err := s.contents(ctx, 10)
	ofFleet := func(c driver.Change) bool { return c.Kind != driver.Meta || c.Key == driver.PolicyKey }
	if i := slices.IndexFunc(found, ofFleet); i >= 0 {
		err = errs.Errorf("%s already holds a fleet (%s %q), which the demo would disturb", s.db, found[i].Kind, found[i].Key).
			WithHint("Use an empty database, or leave out --neo4j.")
	}
	if err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	return s, nil
}

// contents returns a deletion for up to limit records of each kind, but the one that records the format.
func (s *stage) contents(ctx context.Context, limit int) (deletions []driver.Change, _ error) {
	for _, kind := range driver.Kinds() { // one at a time, since a cold Neo4j can take too long to plan them together
		snapshot, err := storeio.From(s.db).Driver().Load(ctx, driver.Select{Kind: kind, Limit: limit})
		if err != nil {
			return nil, err
		}
		for _, record := range snapshot.Records[0] {
			if kind != driver.Meta || record.Key != driver.SchemaKey {
				deletions = append(deletions, driver.Change{Kind: kind, Key: record.Key, Expect: driver.IfExists, Delete: true})
			}
		}
	}
	return deletions, nil
}

// strike removes what the demo made. On Neo4j its indexes stay.
func (s *stage) strike(ctx context.Context) error {
	if s.folder != "" {
		return errors.Join(s.db.Close(), os.RemoveAll(s.folder))
	}
	deletions, err := s.contents(ctx, 0)
	if err == nil {
		_, err = storeio.From(s.db).Driver().Commit(ctx, driver.Commit{Changes: slices.DeleteFunc(deletions, someoneElses)})
	}
	if err != nil {
		err = fmt.Errorf("the demo's records are still in the store: %w", err)
	}
	return errors.Join(err, s.db.Close())
}

// someoneElses spares the agents and tasks that another program has written since the demo began.
func someoneElses(c driver.Change) bool {
	return c.Kind == driver.LegacyBeat ||
		c.Kind == driver.Agent && !slices.Contains(agents(), c.Key) ||
		c.Kind == driver.Task && !strings.HasPrefix(c.Key, "demo-")
}
