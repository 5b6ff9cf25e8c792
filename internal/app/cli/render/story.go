package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Attempts returns a task's attempts, oldest first, each with what it left behind. The last may still run.
func Attempts(attempts []fleet.Attempt, omitted int) string {
	var text strings.Builder
	if omitted > 0 {
		text.WriteString("\n")
		text.WriteString(Linef("%d of %d attempts: the first failure and the latest", len(attempts), len(attempts)+omitted))
	}
	for _, a := range attempts {
		who, how := a.Agent, "running since "+cell(a.StartedAt)
		if a.Host != "" {
			who += " on " + a.Host
		}
		if !a.EndedAt.IsZero() {
			how = fmt.Sprintf("%s after %s, at %s", a.Outcome, human.Rough(max(a.EndedAt.Sub(a.StartedAt), 0)), cell(a.EndedAt))
		}
		if a.Tokens > 0 {
			how += "; " + strings.TrimSuffix(spend.Tokens(a.Tokens)+", "+Dollars(a.CostUSD), ", ")
		}
		text.WriteString("\n" + Linef("attempt by %s: %s", cmp.Or(who, "nobody"), how))
		for _, part := range [][2]string{{"instance", a.Instance}, {"step", a.Step}, {"error", a.Error}, {"output", a.Output}} {
			text.WriteString(block(part[0], part[1]))
		}
	}
	return text.String()
}

// block sets a text beside its label. Every line has a margin, so that none can pass for the program's own.
func block(label, text string) string {
	var lines strings.Builder
	for line := range strings.Lines(human.Lines(strings.TrimRight(text, "\r\n"))) {
		fmt.Fprintf(&lines, "  %-8s | %s\n", label, strings.TrimSuffix(line, "\n"))
		label = ""
	}
	return lines.String()
}

// Section returns a table of the items after an empty line, or nothing if there are none.
func Section[T any](items []T, header []string, row func(T) []any) string {
	if len(items) == 0 {
		return ""
	}
	return "\n" + Table(items, "", header, row)
}

// topSection is a Section of the first items, so that a large fleet does not scroll the worst off the screen.
func topSection[T any](items []T, header []string, row func(T) []any) string {
	const most = 20
	if len(items) <= most {
		return Section(items, header, row)
	}
	return Section(items[:most], header, row) + Linef("and %d more; --json lists them all", len(items)-most)
}

func asIs(row []any) []any { return row }

// Properties returns each row's name and value on a line, but for those that have none.
func Properties(rows ...[]any) string {
	rows = slices.DeleteFunc(rows, func(row []any) bool { return cell(row[1]) == "-" })
	return Table(rows, "", nil, asIs)
}

// Took returns the time between two stamps, for a table.
func Took(from, to time.Time) string { return human.Rough(max(to.Sub(from), 0)) }
