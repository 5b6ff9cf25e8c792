// Package render writes reports for a terminal. Users' text comes out as text, never as control sequences.
package render

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
)

// Table returns a row for each item, in columns under a header. With no items it returns ifEmpty.
func Table[T any](items []T, ifEmpty string, header []string, row func(T) []any) string {
	if len(items) == 0 {
		return ifEmpty + "\n"
	}
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	if header != nil {
		_, _ = fmt.Fprintln(columns, strings.Join(header, "\t"))
	}
	for _, item := range items {
		values := row(item)
		cells := make([]string, len(values))
		for i, value := range values {
			cells[i] = cell(value)
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // a Builder cannot fail
	return text.String()
}

func cell(value any) string {
	switch v := value.(type) {
	case time.Time:
		if !v.IsZero() {
			return v.UTC().Format("2006-01-02 15:04:05Z")
		}
	case *float64: // seconds
		if v != nil {
			return human.Rough(human.FromSeconds(*v))
		}
	default:
		if text := human.Line(fmt.Sprint(v)); text != "" {
			return text
		}
	}
	return "-"
}

// Linef formats one line, with no control characters but its line break.
func Linef(format string, args ...any) string { return human.Line(fmt.Sprintf(format, args...)) + "\n" }
