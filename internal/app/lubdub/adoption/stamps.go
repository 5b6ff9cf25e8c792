package adoption

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

const (
	// stampPage is large because finding a page reads every node of the kind.
	stampPage  = 20_000
	stampBatch = 500
)

// normalise makes every timestamp that lubdub reads a zoned DateTime.
func (m *migration) normalise(ctx context.Context) error {
	kinds := []driver.Kind{driver.Agent, driver.Task, driver.Notification}
	if m.DryRun { // some last_seen would be an agent's by now
		kinds = append(kinds, driver.LegacyBeat)
	}
	for _, kind := range kinds {
		for after, more := "", true; more; {
			page, err := bounded(ctx, func(ctx context.Context) ([]driver.Node, error) {
				return m.graph.Unzoned(ctx, kind, after, stampPage)
			})
			if err != nil {
				return err
			}
			for batch := range slices.Chunk(page, stampBatch) {
				if err := m.normaliseBatch(ctx, kind, batch); err != nil {
					return err
				}
				after = batch[len(batch)-1].ID
			}
			more = len(page) == stampPage
		}
	}
	return nil
}

func (m *migration) normaliseBatch(ctx context.Context, kind driver.Kind, nodes []driver.Node) (err error) {
	count := 0
	for _, node := range nodes {
		for _, name := range slices.Sorted(maps.Keys(node.Props)) {
			if survives, merged := m.survives[property{node.ID, name}]; !survives && (merged || kind == driver.LegacyBeat) {
				delete(node.Props, name)
			} else if node.Props[name], err = readStamp(node.Props[name]); err != nil {
				delete(node.Props, name)
				m.report.leave(fmt.Sprint(kind, " ", cmp.Or(node.Key, node.ID)), name+": "+err.Error())
			}
		}
		count += len(node.Props)
	}
	if count > 0 && !m.DryRun {
		// A stamp that was written since the read is newer, and stays.
		count, err = bounded(ctx, func(ctx context.Context) (int, error) { return m.graph.Replace(ctx, kind, nodes) })
		if err != nil {
			return err
		}
	}
	m.report.StampsNormalised += count
	m.Progress("timestamps normalised", m.report.StampsNormalised)
	return nil
}

// readStamp is stricter than a read, since the old value will be gone: a small
// number is more likely a counter, an uptime or a date such as 20240131.
func readStamp(value any) (time.Time, error) {
	const earliestYear = 2000
	at, err := driver.ParseStamp(value)
	if err == nil && at.Year() < earliestYear {
		err = fmt.Errorf("%.64q would be a time in %d, so it is probably something else", fmt.Sprint(value), at.Year())
	}
	return at, err
}

func bounded[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	return call(ctx)
}
