package memdriver

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Load implements [driver.Store].
func (s *Store) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	now, err := s.begin(ctx)
	if err != nil {
		return driver.Snapshot{}, err
	}
	defer s.mu.Unlock()
	snapshot := driver.Snapshot{Now: now, Records: make([][]driver.Record, len(selects))}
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

func without(props driver.Props, omit []string) driver.Props {
	if !slices.ContainsFunc(omit, func(name string) bool { return props[name] != nil }) {
		return props
	}
	props = maps.Clone(props)
	for _, name := range omit {
		delete(props, name)
	}
	return props
}

func (s *Store) filter(kind driver.Kind, keep func(driver.Record) bool) (found []driver.Record) {
	for _, record := range s.tables[kind] {
		if keep(record) {
			found = append(found, record)
		}
	}
	return found
}

func (s *Store) view(sel driver.Select, now time.Time) []driver.Record {
	switch sel.View {
	case driver.Heads:
		return s.heads(sel.Keys)
	case driver.Unfiled:
		return s.filter(driver.Task, func(r driver.Record) bool {
			return unfiled(r) && !slices.ContainsFunc(sel.Where, func(c driver.Cond) bool {
				_, dated := r.Props[c.Field].(time.Time)
				return (dated || c.Field != driver.CreatedAt) && !holds(c, r.Props[c.Field], now)
			})
		})
	case driver.Depths:
		return s.depths()
	}
	found := s.filter(sel.Kind, func(r driver.Record) bool {
		fails := func(c driver.Cond) bool { return !holds(c, r.Props[c.Field], now) }
		return among(sel.Keys, r.Key) && !slices.ContainsFunc(sel.Where, fails)
	})
	if sel.OrderBy != "" {
		slices.SortStableFunc(found, func(a, b driver.Record) int {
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
func (s *Store) ready(queues []string) []driver.Record {
	tasks := s.filter(driver.Task, func(r driver.Record) bool {
		p := r.Props
		return p[driver.Status] == driver.Pending && p[driver.Rank] != nil && p[driver.Order] != nil &&
			among(queues, text(p[driver.QueueName])) && asFiled(p[driver.AssignedTo], p[driver.FiledTo])
	})
	slices.SortStableFunc(tasks, func(a, b driver.Record) int {
		by := func(name string) int { return cmp.Compare(whole(a.Props[name]), whole(b.Props[name])) }
		return cmp.Or(by(driver.Rank), by(driver.Order))
	})
	return tasks
}

func (s *Store) heads(queues []string) (heads []driver.Record) {
	for _, task := range s.ready(queues) {
		ahead := func(head driver.Record) bool {
			return head.Props[driver.QueueName] == task.Props[driver.QueueName] &&
				head.Props[driver.Rank] == task.Props[driver.Rank]
		}
		if !slices.ContainsFunc(heads, ahead) {
			heads = append(heads, task)
		}
	}
	return heads
}

func unfiled(r driver.Record) bool {
	p := r.Props
	changed := func(name, filed string) bool { return p[filed] != nil && !asFiled(p[name], p[filed]) }
	inNoQueue := p[driver.Rank] == nil && p[driver.NotBefore] == nil
	moved := changed(driver.AssignedTo, driver.FiledTo) || changed(driver.Priority, driver.FiledPriority)
	blank := asFiled(p[driver.Description], "") && asFiled(p[driver.AssignedTo], "")
	return p[driver.Status] == driver.Pending && (inNoQueue || moved) && !blank
}

func asFiled(value, filed any) bool { return equal(value, filed) || value == nil && filed == "" }

func (s *Store) depths() (queues []driver.Record) {
	depths := map[string]int64{}
	for _, task := range s.tables[driver.Task] {
		if queue, filed := task.Props[driver.QueueName].(string); filed && task.Props[driver.Status] == driver.Pending {
			depths[queue]++
		}
	}
	for _, queue := range slices.Sorted(maps.Keys(depths)) {
		queues = append(queues, driver.Record{Key: queue, Props: driver.Props{driver.Depth: depths[queue]}})
	}
	return queues
}

func holds(c driver.Cond, value any, now time.Time) bool {
	if c.Op == driver.Undated {
		_, dated := value.(time.Time)
		return !dated
	}
	if value == nil {
		return c.Op == driver.Absent
	}
	switch c.Op {
	case driver.Equal, driver.Unequal:
		return equal(value, c.Value) == (c.Op == driver.Equal)
	case driver.OneOf:
		return slices.ContainsFunc(c.Value.([]string), func(one string) bool { return value == one })
	case driver.HasOneOf:
		list, _ := value.([]string)
		return slices.ContainsFunc(list, func(one string) bool { return slices.Contains(c.Value.([]string), one) })
	case driver.Due:
		return holds(driver.Cond{Op: driver.AtMost, Value: now}, value, now)
	case driver.AtMost, driver.AtLeast:
		order, ok := compare(value, c.Value)
		return ok && (order == 0 || (order < 0) == (c.Op == driver.AtMost))
	}
	return c.Op == driver.Present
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
