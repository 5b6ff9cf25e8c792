package sqlitestore

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// tx is one transaction, and the store's time at its start.
type tx struct {
	ctx        context.Context
	pool       *pool
	sql        *sql.Tx
	now        time.Time
	schema     int64 // as stored
	statements map[string]*sql.Stmt
	// unprepared are the statements to prepare once the connection is free again.
	unprepared []string
}

func begin(ctx context.Context, p *pool) (*tx, error) {
	inner, err := p.db.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	return &tx{ctx: ctx, pool: p, sql: inner, now: storeTime(ctx), statements: map[string]*sql.Stmt{}}, nil
}

func storeTime(ctx context.Context) time.Time {
	if now, ok := driver.TimeFrom(ctx); ok {
		return now
	}
	return time.Now().UTC()
}

// finish commits, or rolls back and returns the work's error.
func (t *tx) finish(workErr error) error {
	if workErr != nil {
		_ = t.sql.Rollback() // the work's error says more
		return workErr
	}
	if err := t.sql.Commit(); err != nil {
		return err
	}
	for _, query := range t.unprepared {
		_, _ = t.pool.prepared(t.ctx, query) // or else the next transaction prepares it for itself
	}
	return nil
}

// statement prepares a query once in a transaction, which closes it at its end.
func (t *tx) statement(query string) (statement *sql.Stmt, err error) {
	if statement = t.statements[query]; statement != nil {
		return statement, nil
	}
	if prepared, ok := t.pool.statements.Load(query); ok {
		statement = t.sql.StmtContext(t.ctx, prepared.(*sql.Stmt))
	} else if statement, err = t.sql.PrepareContext(t.ctx, query); err == nil {
		t.unprepared = append(t.unprepared, query)
	}
	t.statements[query] = statement
	return statement, err
}

func (t *tx) exec(query string, args ...any) (changed int64, err error) {
	statement, err := t.statement(query)
	if err != nil {
		return 0, err
	}
	result, err := statement.ExecContext(t.ctx, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// records runs a query whose columns are a key and its properties.
func (t *tx) records(query string, args ...any) ([]driver.Record, error) {
	statement, err := t.statement(query)
	if err != nil {
		return nil, err
	}
	rows, err := statement.QueryContext(t.ctx, args...)
	if err != nil {
		return nil, err
	}
	var found []driver.Record
	var source strings.Reader
	decoder := json.NewDecoder(&source) // one for all rows, which keeps its buffer
	decoder.UseNumber()
	for rows.Next() {
		var record driver.Record
		var text string
		if err = rows.Scan(&record.Key, &text); err == nil {
			source.Reset(text)
			record.Props, err = decodeProps(decoder)
		}
		if err != nil {
			return nil, errors.Join(err, rows.Close())
		}
		found = append(found, record)
	}
	return found, rows.Err()
}

// get returns a record's properties, or nil.
func (t *tx) get(kind driver.Kind, key string) (driver.Props, error) {
	found, err := t.records("SELECT key, props FROM "+table(kind)+" WHERE key = ?", key)
	if len(found) == 0 {
		return nil, err
	}
	return found[0].Props, err
}

// facts returns the named properties of a record, or nil if there is none. Its other texts, which may be large, stay in SQLite.
func (t *tx) facts(kind driver.Kind, key string, names []string) (driver.Props, error) {
	found, err := t.records(`SELECT key, (SELECT json_group_object(name.value, props -> ('$.' || json_quote(name.value)))
		FROM json_each(?) AS name) FROM `+table(kind)+" WHERE key = ?", toJSON(names), key)
	if len(found) == 0 {
		return nil, err
	}
	return found[0].Props, err
}

// patch applies set and stamp to a record, which it creates if need be, and returns them as stored.
// SQLite copies the other properties as they are, so a large text is neither decoded nor encoded again.
func (t *tx) patch(kind driver.Kind, key string, set driver.Props, stamp ...string) (driver.Props, error) {
	changes := make(driver.Props, len(set)+len(stamp))
	for name, value := range set {
		changes[name] = storable(value)
	}
	for _, name := range stamp {
		changes[name] = storable(t.now)
	}
	text := toJSON(changes)
	updated, err := t.exec("UPDATE "+table(kind)+" SET props = json_patch(props, ?) WHERE key = ?", text, key)
	if updated == 0 && err == nil {
		_, err = t.exec("INSERT INTO "+table(kind)+" (key, props) VALUES (?, json_patch('{}', ?))", key, text)
	}
	return changes, err
}

// storable writes a time at a fixed width, so that text order is time order.
func storable(value any) any {
	if t, ok := value.(time.Time); ok {
		return t.UTC().Format("2006-01-02T15:04:05.000000000Z")
	}
	return value
}

// toJSON cannot fail on the types that driver.Props holds.
func toJSON(value any) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return string(bytes.TrimSpace(text.Bytes()))
}

// decodeProps keeps whole numbers whole. The table's CHECK guarantees an object.
func decodeProps(decoder *json.Decoder) (driver.Props, error) {
	var object any // a typed map would be filled by reflection, which is slower
	err := decoder.Decode(&object)
	props, _ := object.(map[string]any)
	for name, value := range props {
		if number, ok := value.(json.Number); ok {
			if whole, err := number.Int64(); err == nil {
				props[name] = whole
			} else {
				props[name], _ = number.Float64()
			}
		}
	}
	return props, err
}
