package compat

import (
	"context"
	"database/sql"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func inspect(t *testing.T, s storetest.Store) driver.Inspection {
	t.Helper()
	db := s.Open(t)
	defer func() { _ = db.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), programtest.Patience)
	defer cancel()
	return fleettest.Must(storeio.Backend(db).(driver.Maintained).Inspect(ctx))
}

func addedIndexes() []driver.Index {
	return slices.DeleteFunc(driver.Indexes(), func(index driver.Index) bool { return index.Since == 0 })
}

// onFirstSchema runs test on each store, as the first release left it.
func onFirstSchema(t *testing.T, test func(t *testing.T, s storetest.Store)) {
	if testing.Short() {
		t.Skip("this builds indexes")
	}
	onFixture(t, "f5d8096", test)
}

func conditionOn(field string) driver.Cond {
	switch field {
	case driver.CreatedAt, driver.EndedAt:
		return driver.Cond{Field: field, Op: driver.AtLeast, Value: time.Unix(0, 0)}
	case driver.Seq:
		return driver.Cond{Field: field, Op: driver.AtLeast, Value: int64(1)}
	case driver.Status:
		return driver.Is(field, "completed")
	case driver.Project:
		return driver.Is(field, "p")
	case driver.Run:
		return driver.Is(field, true)
	default:
		return driver.Is(field, "writer")
	}
}

// readsEveryIndex reads by what each added index covers.
func readsEveryIndex(t *testing.T, s storetest.Store) [][]driver.Record {
	t.Helper()
	var selects []driver.Select
	for _, index := range addedIndexes() {
		sel := driver.Select{Kind: index.Kind, Only: []string{driver.Status}}
		for _, field := range index.Fields {
			sel.Where = append(sel.Where, conditionOn(field))
		}
		selects = append(selects, sel)
	}
	snapshot, err := storeio.Backend(storetest.Patient(s.Open(t))).Load(t.Context(), selects...)
	require.NoError(t, err)
	require.NotEmpty(t, slices.Concat(snapshot.Records...))
	return snapshot.Records
}

func TestManyProgramsBringTheSchemaUpAtOnce(t *testing.T) {
	onFirstSchema(t, func(t *testing.T, s storetest.Store) {
		before := readsEveryIndex(t, s)
		require.Zero(t, inspect(t, s).Schema)

		var beats sync.WaitGroup
		for range 4 {
			agent := heartbeat.NewAgent(storetest.Patient(s.Open(t)), "ops")
			beats.Go(func() { assert.NoError(t, agent.Beat(at(t, 60))) })
		}
		beats.Wait()
		programtest.Until(t, "the schema", func() bool { return inspect(t, s).Schema == driver.Schema })
		found := inspect(t, s)
		assert.Empty(t, slices.Concat(found.Missing, found.Building, found.Failed, found.Damage))
		for i, after := range readsEveryIndex(t, s) {
			assert.ElementsMatch(t, before[i], after, addedIndexes()[i].Name)
		}
	})
}

func TestAnUpgradeThatIsKilledHalfWayIsFinishedByTheNext(t *testing.T) {
	onFirstSchema(t, func(t *testing.T, s storetest.Store) {
		sh, first := programtest.New(t, s.Env()...), addedIndexes()[0].Name
		var begun func() bool
		if s.Neo4j != nil {
			begun = func() bool {
				const show = "SHOW INDEXES YIELD name WHERE name = $name RETURN name"
				return len(s.Neo4j.Query(t, show, map[string]any{"name": "lubdub_" + first})) > 0
			}
		} else {
			file := fleettest.Must(sql.Open("sqlite", s.Path+"?_pragma=busy_timeout(60000)"))
			defer func() { _ = file.Close() }()
			fleettest.Must(file.ExecContext(t.Context(), `
				WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
				INSERT INTO tasks SELECT 'copy-' || i, json_set(json_remove(props, '$.lubdub_claim_id'), '$.id', 'copy-' || i)
				FROM n, tasks WHERE key = 'completed'`))
			begun = func() bool {
				row := file.QueryRowContext(t.Context(), "SELECT name FROM sqlite_schema WHERE name = ?", first)
				return row.Scan(new(string)) == nil
			}
		}
		upgrader := sh.Start("heartbeat-writer", "--agents", "ops")
		programtest.Until(t, "the first new index", begun)
		upgrader.Signal(syscall.SIGKILL)
		upgrader.Wait()
		assert.Empty(t, inspect(t, s).Missing, "whatever number is stored holds")
		readsEveryIndex(t, s)

		sh.Start("heartbeat-writer", "--agents", "ops")
		programtest.Until(t, "the schema", func() bool { return inspect(t, s).Schema == driver.Schema })
		found := inspect(t, s)
		assert.Empty(t, slices.Concat(found.Missing, found.Building, found.Failed, found.Damage))
	})
}

func TestALaterSchemaIsUsedAndKept(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s storetest.Store) {
		f := fleettest.New(t, storetest.Patient(s.Open(t)))
		later := driver.Props{"schema": int64(99)}
		f.Write(driver.Change{Kind: driver.Meta, Key: driver.SchemaKey, Expect: driver.Exists, Set: later})
		require.NoError(t, storeio.Backend(s.Open(t)).(driver.Maintained).SetUp(t.Context(), nil))
		require.NoError(t, heartbeat.NewAgent(s.Open(t), "ops").Beat(t.Context()))
		assert.EqualValues(t, 99, inspect(t, s).Schema)
	})
}
