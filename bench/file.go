package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/store/sqlitestore"
)

// file is the SQLite site.
type file struct {
	folder string
	handle *fleet.DB
}

func (f *file) path() string { return filepath.Join(f.folder, "fleet.db") }

func (f *file) db() *fleet.DB { return f.handle }

func (f *file) env() []string { return []string{"LUBDUB_DB=" + f.path()} }

func (f *file) wipe(context.Context) {
	if f.handle != nil {
		check(f.handle.Close())
	}
	check(os.RemoveAll(f.folder))
	f.handle = must(sqlitestore.Open(f.path()))
}

// exec leaves nothing in the write-ahead log for the timed work to move.
func (f *file) exec(ctx context.Context, query string, args ...any) {
	db := must(sql.Open("sqlite", "file:"+f.path()+"?_pragma=busy_timeout(10000)&_pragma=cache_size(-500000)"))
	must(db.ExecContext(ctx, query, args...))
	must(db.ExecContext(ctx, "PRAGMA wal_checkpoint(RESTART)"))
	check(db.Close())
}

func (f *file) clone(ctx context.Context, template string, first, last int, id string, numbered map[string]string) {
	copied, args := "'$.id', ?4 || i, '$.lubdub_order', (props ->> 'lubdub_order') + i", []any{template, first, last, id}
	for name, prefix := range numbered {
		args = append(args, prefix)
		copied += fmt.Sprintf(", '$.%s', ?%d || i", name, len(args))
	}
	f.exec(ctx, `WITH RECURSIVE numbers (i) AS (SELECT ?2 UNION ALL SELECT i + 1 FROM numbers WHERE i < ?3)
		INSERT INTO tasks (key, props) SELECT ?4 || i, json_set(props, `+copied+`) FROM tasks, numbers WHERE key = ?1`, args...)
}

func (f *file) drop(ctx context.Context, status fleet.TaskStatus) {
	f.exec(ctx, "DELETE FROM tasks WHERE json_extract(props, '$.status') = ?", string(status))
}

func (f *file) stampAgents(ctx context.Context) {
	f.exec(ctx, "UPDATE agents SET props = json_set(props, '$.last_heartbeat', props ->> 'infra_heartbeat')")
}
