package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// side is one contestant: it does the work once, and returns what that cost.
type side func() time.Duration

func timed(work func()) side {
	return func() time.Duration {
		start := time.Now()
		work()
		return time.Since(start)
	}
}

// interleave returns each side's median. The sides take turns, and a different
// one leads each round, so that none gains from the machine's or the JVM's drift.
func interleave(warmUps, rounds int, sides ...side) []time.Duration {
	samples := make([][]time.Duration, len(sides))
	for round := range warmUps + rounds {
		for turn := range sides {
			i := (round + turn) % len(sides)
			samples[i] = append(samples[i], sides[i]())
		}
	}
	medians := make([]time.Duration, len(sides))
	for i := range samples {
		medians[i] = median(samples[i][warmUps:])
	}
	return medians
}

// pair has a figure on Neo4j, and the same on SQLite.
type pair[T any] [2]T

// inTurn measures each store, one after the other.
func inTurn[T any](l *lab, measure func(site) T) pair[T] {
	return pair[T]{measure(l.graph), measure(l.file)}
}

// alternate is interleave for a store at a time: a side that followed the other store's
// would find the server's threads asleep. The peers take turns with the side on Neo4j.
func alternate(warmUps, rounds int, sides pair[side], peers ...side) (took pair[time.Duration], ofPeers []time.Duration) {
	onGraph := interleave(warmUps, rounds, append([]side{sides[0]}, peers...)...)
	return pair[time.Duration]{onGraph[0], interleave(min(warmUps, 2), min(rounds, 101), sides[1])[0]}, onGraph[1:]
}

// afterGC keeps a side from paying for the garbage of the one before it.
func afterGC(s side) side {
	return func() time.Duration {
		runtime.GC()
		return s()
	}
}

func median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func mean(samples []time.Duration) (total time.Duration) {
	for _, sample := range samples {
		total += sample
	}
	return total / time.Duration(len(samples))
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

// row is one line of the table.
type row struct{ work, neo4j, sqlite, beside string }

func rowOf[T any](work string, figures pair[T], format func(T) string, beside string) row {
	return row{work, format(figures[0]), format(figures[1]), beside}
}

func (r row) cells() []string {
	return []string{r.work, r.neo4j, r.sqlite, r.beside}
}

func (r row) String() string { return strings.Join(r.cells(), " | ") }

func show(d time.Duration) string {
	switch ms := d.Seconds() * 1000; {
	case ms < 10:
		return fmt.Sprintf("%.2f ms", ms)
	case ms < 100:
		return fmt.Sprintf("%.1f ms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.0f ms", ms)
	default:
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }

// count writes a number with commas.
func count(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

// printTable writes Markdown that lines up in a terminal too.
func printTable(to io.Writer, rows []row) {
	columns := tabwriter.NewWriter(to, 0, 0, 1, ' ', 0)
	header := []row{{"Work", "On Neo4j", "On SQLite", "Beside"}, {"---", "---", "---", "---"}}
	for _, r := range append(header, rows...) {
		must(fmt.Fprintf(columns, "| %s\t|\n", strings.Join(r.cells(), "\t| ")))
	}
	check(columns.Flush())
}
