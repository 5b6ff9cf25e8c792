package memstore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/seam"
)

// Load implements [seam.Store].
func (s *Store) Load(ctx context.Context, selects ...seam.Select) (seam.Snapshot, error) {
	now, err := s.begin(ctx)
	if err != nil {
		return seam.Snapshot{}, err
	}
	defer s.mu.Unlock()
	snapshot := seam.Snapshot{Now: now, Records: make([][]seam.Record, len(selects))}
	for i, sel := range selects {
		found := s.view(sel, now)
		if sel.Limit > 0 {
			found = found[:min(sel.Limit, len(found))]
		}
		for j := range found {
			found[j].Props = without(found[j].Props, sel.Omit)
		}
		snapshot.Records[i] = found
	}
	return snapshot, nil
}

func without(props seam.Props, omit []string) seam.Props {
	if !slices.ContainsFunc(omit, func(name string) bool { return props[name] != nil }) {
		return props
	}
	props = maps.Clone(props)
	for _, name := range omit {
		delete(props, name)
	}
	return props
}

func (s *Store) filter(kind seam.Kind, keep func(seam.Record) bool) (found []seam.Record) {
	for _, record := range s.tables[kind] {
		if keep(record) {
			found = append(found, record)
		}
	}
	return found
}

func (s *Store) view(sel seam.Select, now time.Time) []seam.Record {
	switch sel.View {
	case seam.Heads:
		return s.heads(sel.Keys)
	case seam.Unfiled:
		return s.filter(seam.Task, unfiled)
	case seam.Depths:
		return s.depths()
	}
	found := s.filter(sel.Kind, func(r seam.Record) bool {
		return among(sel.Keys, r.Key) && !slices.ContainsFunc(sel.Where, func(c seam.Cond) bool { return !holds(c, r.Props[c.Field], now) })
	})
	if sel.OrderBy != "" {
		slices.SortStableFunc(found, func(a, b seam.Record) int {
			order, _ := compare(a.Props[sel.OrderBy], b.Props[sel.OrderBy])
			return order
		})
		if sel.Descending {
			slices.Reverse(found)
		}
	}
	return found
}

func among(keys []string, key string) bool { return keys == nil || slices.Contains(keys, key) }

// ready lists the ready tasks of some queues, or with nil of all, in the order in which they are taken.
func (s *Store) ready(queues []string) []seam.Record {
	tasks := s.filter(seam.Task, func(r seam.Record) bool {
		p := r.Props
		return p[seam.Status] == seam.Pending && p[seam.Rank] != nil && p[seam.Order] != nil &&
			among(queues, text(p[seam.QueueName])) && asFiled(p[seam.AssignedTo], p[seam.FiledTo])
	})
	slices.SortStableFunc(tasks, func(a, b seam.Record) int {
		by := func(name string) int { return cmp.Compare(whole(a.Props[name]), whole(b.Props[name])) }
		return cmp.Or(by(seam.Rank), by(seam.Order))
	})
	return tasks
}

func (s *Store) heads(queues []string) (heads []seam.Record) {
	for _, task := range s.ready(queues) {
		ahead := func(head seam.Record) bool {
			return head.Props[seam.QueueName] == task.Props[seam.QueueName] && head.Props[seam.Rank] == task.Props[seam.Rank]
		}
		if !slices.ContainsFunc(heads, ahead) {
			heads = append(heads, task)
		}
	}
	return heads
}

func unfiled(r seam.Record) bool {
	p := r.Props
	changed := func(name, filed string) bool { return p[filed] != nil && !asFiled(p[name], p[filed]) }
	return p[seam.Status] == seam.Pending &&
		(p[seam.Rank] == nil && p[seam.NotBefore] == nil || changed(seam.AssignedTo, seam.FiledTo) || changed(seam.Priority, seam.FiledPriority))
}

func asFiled(value, filed any) bool { return equal(value, filed) || value == nil && filed == "" }

func (s *Store) depths() (queues []seam.Record) {
	depths := map[string]int64{}
	for _, task := range s.tables[seam.Task] {
		if queue, filed := task.Props[seam.QueueName].(string); filed && task.Props[seam.Status] == seam.Pending {
			depths[queue]++
		}
	}
	for _, queue := range slices.Sorted(maps.Keys(depths)) {
		queues = append(queues, seam.Record{Key: queue, Props: seam.Props{seam.Depth: depths[queue]}})
	}
	return queues
}

func holds(c seam.Cond, value any, now time.Time) bool {
	if value == nil {
		return c.Op == seam.Absent
	}
	switch c.Op {
	case seam.Equal, seam.Unequal:
		return equal(value, c.Value) == (c.Op == seam.Equal)
	case seam.OneOf:
		return slices.ContainsFunc(c.Value.([]string), func(one string) bool { return value == one })
	case seam.Due:
		return holds(seam.Cond{Op: seam.AtMost, Value: now}, value, now)
	case seam.AtMost, seam.AtLeast:
		order, ok := compare(value, c.Value)
		return ok && (order == 0 || (order < 0) == (c.Op == seam.AtMost))
	}
	return c.Op == seam.Present
}

// compare orders two values of one type. Values of different types are ordered by type, and not ok.
func compare(a, b any) (order int, ok bool) {
	if x, y := reflect.TypeOf(a), reflect.TypeOf(b); x != y {
		return cmp.Compare(fmt.Sprint(x), fmt.Sprint(y)), false
	}
	switch a := a.(type) {
	case time.Time:
		return a.Compare(b.(time.Time)), true
	case string:
		return cmp.Compare(a, b.(string)), true
	case int64:
		return cmp.Compare(a, b.(int64)), true
	case float64:
		return cmp.Compare(a, b.(float64)), true
	}
	return 0, false
}

func equal(a, b any) bool {
	switch a := a.(type) {
	case time.Time:
		other, ok := b.(time.Time)
		return ok && a.Equal(other)
	case []string, []any:
		return reflect.DeepEqual(a, b)
	}
	return a == b
}

func text(value any) string {
	s, _ := value.(string)
	return s
}

func whole(value any) int64 {
	n, _ := value.(int64)
	return n
}
