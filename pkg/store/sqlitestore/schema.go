package sqlitestore

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// applicationID, "LubD", tells a fleet's file from other SQLite files.
const applicationID = 0x4C756244

func table(kind driver.Kind) string { return string(kind) + "s" }

// field is SQL for a property. An index is used only where the text is the same.
func field(name string) string { return "json_extract(props, '$." + name + "')" }

var unfiled = fmt.Sprintf("%s = 'pending' AND (%s IS NULL AND %s IS NULL OR coalesce(%s, '') <> %s OR coalesce(%s, '') <> %s)",
	field(driver.Status), field(driver.Rank), field(driver.NotBefore),
	field(driver.AssignedTo), field(driver.FiledTo), field(driver.Priority), field(driver.FiledPriority))

// step is one statement of the schema, which does nothing if it has run before.
type step struct {
	sql   string
	since int64
}

func createTable(kind driver.Kind) string {
	const columns = "key TEXT PRIMARY KEY NOT NULL, props TEXT NOT NULL CHECK (json_type(props) = 'object')"
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s)", table(kind), columns)
}

func createIndex(index driver.Index) string {
	var columns, present []string
	for _, name := range index.Fields {
		columns = append(columns, field(name))
		if name != driver.CreatedAt { // a list asks for the tasks that lack it too
			present = append(present, field(name)+" IS NOT NULL")
		}
	}
	where := ""
	if len(present) > 0 {
		where = " WHERE " + strings.Join(present, " AND ")
	}
	create := "CREATE INDEX"
	if index.Unique {
		create = "CREATE UNIQUE INDEX"
	}
	return fmt.Sprintf("%s IF NOT EXISTS %s ON %s (%s)%s", create, index.Name, table(index.Kind),
		strings.Join(columns, ", "), where)
}

// steps ends with the one that records the schema's number, so that the number proves the rest.
// That one never lowers it, since a later release may have raised it.
func steps() []step {
	var all []step
	for _, kind := range driver.Kinds() {
		all = append(all, step{createTable(kind), kind.Since()})
	}
	for _, index := range driver.Indexes() {
		all = append(all, step{createIndex(index), index.Since})
	}
	return append(all,
		step{"CREATE INDEX IF NOT EXISTS task_unfiled ON tasks (key) WHERE " + unfiled, 0},
		step{"CREATE VIEW IF NOT EXISTS kv (key, value) AS SELECT key, " + field("value") + " FROM metrics", 0},
		step{fmt.Sprintf(`INSERT INTO metas VALUES ('%s', json_object('schema', %d))
			ON CONFLICT (key) DO UPDATE SET props = excluded.props WHERE %s < %[2]d`,
			driver.SchemaKey, driver.Schema, field("schema")), driver.Schema})
}

// isSetUp checks the format in every transaction, so a process that outlives an upgrade stops. It also reads t.schema.
func (t *tx) isSetUp(s *store) (bool, error) {
	found, err := t.records(`SELECT '', json_object('id', application_id, 'format', user_version,
		'empty', NOT EXISTS (SELECT 1 FROM sqlite_schema)) FROM pragma_application_id, pragma_user_version`)
	if err != nil {
		return false, err
	}
	shareJournal(t.pool) // that first read has made it
	header := found[0].Props
	if header["id"] != int64(applicationID) {
		if header["empty"] == int64(1) {
			return false, nil
		}
		return false, errForeign
	}
	if err := driver.CheckFormat(s, whole(header["format"])); err != nil {
		return false, err
	}
	meta, err := t.get(driver.Meta, driver.SchemaKey)
	t.schema = whole(meta["schema"])
	return err == nil, err
}

// hasTable looks only for a kind beyond the stored schema, whose table its first write makes.
func (t *tx) hasTable(kind driver.Kind) (bool, error) {
	if kind.Since() <= t.schema {
		return true, nil
	}
	found, err := t.records("SELECT name, '{}' FROM sqlite_schema WHERE name = ?", table(kind))
	return len(found) > 0, err
}

// createSchema sets up an empty file, all at once.
func (s *store) createSchema(ctx context.Context, p *pool) error {
	err := whileBusy(ctx, func() error {
		_, err := p.db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		return err
	})
	if err != nil {
		return err
	}
	script := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, driver.Format)
	for _, step := range steps() {
		script += ";\n" + step.sql
	}
	return p.transact(ctx, func(t *tx) error {
		if done, err := t.isSetUp(s); done || err != nil {
			return err
		}
		return t.define(script)
	})
}

// define runs statements that are not worth keeping prepared.
func (t *tx) define(script string) error {
	_, err := t.sql.ExecContext(t.ctx, script)
	return err
}

// bringUp starts to add what the stored schema lacks, unless it did so a short while ago. The caller has the turn.
func (s *store) bringUp(stored int64) {
	if stored < driver.Schema && time.Since(s.broughtUpAt) >= driver.SchemaRecheck {
		s.broughtUpAt = time.Now()
		s.upgrade.Start(driver.SchemaTimeout, func(ctx context.Context) error { return s.addFrom(ctx, stored+1) })
	}
}

func (s *store) SetUp(ctx context.Context, _ []string) error { return s.addFrom(ctx, 0) }

// addFrom adds what the schemas from first on have. It can be interrupted, repeated, and run by many processes at once.
// Building an index holds the write lock, so each has a transaction of its own, and other writers get as long in between.
func (s *store) addFrom(ctx context.Context, first int64) error {
	for _, step := range steps() {
		if step.since < first {
			continue
		}
		var held time.Duration
		err := s.write(ctx, func(t *tx) error {
			start := time.Now()
			err := t.define(step.sql)
			held = time.Since(start)
			return err
		})
		if err != nil {
			return err
		}
		timing.Sleep(ctx, held)
	}
	return nil
}
