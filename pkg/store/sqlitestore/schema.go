package sqlitestore

import (
	"context"
	"fmt"
	"strings"

	"github.com/lubdub-go/lubdub/internal/driver"
)

// applicationID, "LubD", tells a fleet's file from other SQLite files.
const applicationID = 0x4C756244

func table(kind driver.Kind) string { return string(kind) + "s" }

// field is SQL for a property. An index is used only where the text is the same.
func field(name string) string { return "json_extract(props, '$." + name + "')" }

var unfiled = fmt.Sprintf("%s = 'pending' AND (%s IS NULL AND %s IS NULL OR coalesce(%s, '') <> %s OR coalesce(%s, '') <> %s)",
	field(driver.Status), field(driver.Rank), field(driver.NotBefore),
	field(driver.AssignedTo), field(driver.FiledTo), field(driver.Priority), field(driver.FiledPriority))

func schema() string {
	var statements []string
	add := func(format string, args ...any) { statements = append(statements, fmt.Sprintf(format, args...)) }
	for _, kind := range driver.Kinds() {
		add("CREATE TABLE %s (key TEXT PRIMARY KEY NOT NULL, props TEXT NOT NULL CHECK (json_type(props) = 'object'))", table(kind))
	}
	for _, index := range driver.Indexes() {
		var columns, present []string
		for _, name := range index.Fields {
			columns = append(columns, field(name))
			present = append(present, field(name)+" IS NOT NULL")
		}
		create := "CREATE INDEX"
		if index.Unique {
			create = "CREATE UNIQUE INDEX"
		}
		add("%s %s ON %s (%s) WHERE %s", create, index.Name, table(index.Kind), strings.Join(columns, ", "), strings.Join(present, " AND "))
	}
	add("CREATE INDEX task_unfiled ON tasks (key) WHERE %s", unfiled)
	add("CREATE VIEW kv (key, value) AS SELECT key, %s FROM metrics", field("value"))
	add("PRAGMA application_id = %d", applicationID)
	add("PRAGMA user_version = %d", driver.Format)
	return strings.Join(statements, ";\n")
}

// isSetUp checks the format in every transaction, so a process that outlives an upgrade stops.
func (t *tx) isSetUp(s *store) (bool, error) {
	found, err := t.records(`SELECT '', json_object('id', application_id, 'format', user_version, 'empty', NOT EXISTS (SELECT 1 FROM sqlite_schema))
		FROM pragma_application_id, pragma_user_version`)
	if err != nil {
		return false, err
	}
	header := found[0].Props
	if header["id"] != int64(applicationID) {
		if header["empty"] == int64(1) {
			return false, nil
		}
		return false, errForeign
	}
	format, _ := header["format"].(int64)
	err = driver.CheckFormat(s, format)
	return err == nil, err
}

func (s *store) createSchema(ctx context.Context, p *pool) error {
	err := whileBusy(ctx, func() error {
		_, err := p.db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		return err
	})
	if err != nil {
		return err
	}
	return s.transact(ctx, p, func(t *tx) error {
		if done, err := t.isSetUp(s); done || err != nil {
			return err
		}
		_, err := t.sql.ExecContext(ctx, schema())
		return err
	})
}
