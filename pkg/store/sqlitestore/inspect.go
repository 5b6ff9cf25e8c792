package sqlitestore

import (
	"context"
	"fmt"
	"slices"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

var _ driver.Maintained = (*store)(nil)

func (s *store) Inspect(ctx context.Context) (found driver.Inspection, err error) {
	found.Product = "SQLite"
	found.SetUp, err = s.read(ctx, func(t *tx) error {
		version, err := t.column("SELECT sqlite_version()")
		if err != nil {
			return err
		}
		found.Version, found.Schema, found.Missing = version[0], t.schema, nil
		indexes, err := t.column("SELECT name FROM sqlite_schema WHERE type = 'index'")
		if err != nil {
			return err
		}
		for _, index := range driver.Indexes() {
			if index.Since <= t.schema && !slices.Contains(indexes, index.Name) {
				found.Missing = append(found.Missing, index.Name)
			}
		}
		found.Damage, err = t.damage()
		return err
	})
	return found, err
}

func (t *tx) damage() ([]string, error) {
	return t.column("SELECT quick_check FROM pragma_quick_check WHERE quick_check <> 'ok' LIMIT 5")
}

// column runs a query that returns one column of text.
func (t *tx) column(query string) (texts []string, err error) {
	rows, err := t.sql.QueryContext(t.ctx, query)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }() // rows.Err carries any error
	for rows.Next() {
		var text string
		if err := rows.Scan(&text); err != nil {
			return nil, fmt.Errorf("reading a row: %w", err)
		}
		texts = append(texts, text)
	}
	return texts, rows.Err()
}
