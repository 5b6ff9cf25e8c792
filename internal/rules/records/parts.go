package records

import (
	"slices"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Part is one piece of a read, and the variable that it fills.
type Part struct {
	Selects []driver.Select
	Fill    func([][]driver.Record)
}

type pointerTo[T any] interface {
	*T
	Record
}

func kindOf[T any, P pointerTo[T]]() driver.Kind {
	kind, _ := P(new(T)).identity()
	return kind
}

// Some reads the records that sel describes. Its Kind is filled in.
func Some[T any, P pointerTo[T]](into *[]T, sel driver.Select) Part {
	sel.Kind = kindOf[T, P]()
	return Part{[]driver.Select{sel}, func(found [][]driver.Record) { *into = decodeAll[T, P](found[0]) }}
}

// Where reads the records that meet the conditions: with none, all of them.
func Where[T any, P pointerTo[T]](into *[]T, conds ...driver.Cond) Part {
	return Some[T, P](into, driver.Select{Where: conds})
}

// One reads a record by its key. A missing one is left empty but for the key.
func One[T any, P pointerTo[T]](into P, key string) Part {
	sel := driver.Select{Kind: kindOf[T, P](), Keys: []string{key}}
	return Part{[]driver.Select{sel}, func(found [][]driver.Record) { pick(into, key, found[0]) }}
}

func pick[T any, P pointerTo[T]](into P, key string, found []driver.Record) {
	*into = *new(T)
	record := driver.Record{Key: key}
	if kindOf[T, P]() == driver.Agent {
		found = mergeTwins(found)
	}
	if i := slices.IndexFunc(found, func(r driver.Record) bool { return r.Key == key }); i >= 0 {
		record = found[i]
	}
	decode(into, record)
}

func decodeAll[T any, P pointerTo[T]](found []driver.Record) []T {
	if kindOf[T, P]() == driver.Agent {
		found = mergeTwins(found)
	}
	all := make([]T, len(found))
	for i, record := range found {
		decode(P(&all[i]), record)
	}
	return all
}

// Keys makes a list of keys for a Select, where nil would mean every record.
func Keys(keys []string) []string { return append([]string{}, keys...) }

// BulkyProps names the task properties that no rule reads.
func BulkyProps() []string { return []string{"description", "checkpoint", "results", "lubdub_output"} }

// HeldTasks reads the tasks in progress that meet the conditions, without their texts.
func HeldTasks(into *[]Task, conds ...driver.Cond) Part {
	where := append([]driver.Cond{driver.Is(driver.Status, driver.InProgress)}, conds...)
	return Some(into, driver.Select{Where: where, Omit: BulkyProps()})
}

// Heads reads the first ready task of each priority in the queues: with nil, in all.
func Heads(into *[]Task, queues []string) Part {
	return Some(into, driver.Select{View: driver.Heads, Keys: queues, Omit: BulkyProps()})
}

// Depths reads how many tasks are pending in each queue that has any.
func Depths(into *map[string]int) Part {
	return Part{[]driver.Select{{Kind: driver.Task, View: driver.Depths}}, func(found [][]driver.Record) {
		*into = map[string]int{}
		for _, queue := range found[0] {
			depth, _ := queue.Props[driver.Depth].(int64)
			(*into)[queue.Key] = int(depth)
		}
	}}
}

// Names returns the properties that hold some fields of r, for a Select.
func Names(r Record, fields ...Field) []string { return namesOf(r, fields...) }
