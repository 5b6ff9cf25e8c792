package records

import (
	"reflect"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// ScanEvery keeps another program's task claimable within 5 s. The whole fleet shares one schedule.
const ScanEvery = 4 * time.Second

// RefileBatch is how many tasks one commit files.
const RefileBatch = 500

// DueTasks reads the tasks whose retry delay is over.
func DueTasks(into *[]Task) Part {
	return Some(into, driver.Select{
		Where: []driver.Cond{driver.Is(driver.Status, driver.Pending), {Field: driver.NotBefore, Op: driver.Due}},
		Limit: RefileBatch, Omit: BulkyProps(),
	})
}

// UnfiledTasks reads up to limit pending tasks that another program wrote or changed; 0 is all.
func UnfiledTasks(into *[]Task, limit int, conds ...driver.Cond) Part {
	return Some(into, driver.Select{View: driver.Unfiled, Where: conds, Limit: limit, Omit: BulkyProps()})
}

// BlankTasks reads some of the pending tasks that have neither a text nor an assignee. No scan adopts those.
func BlankTasks(into *[]Task, limit int) Part {
	blank := func(field string) []driver.Cond {
		return []driver.Cond{{Field: field, Op: driver.Absent}, driver.Is(field, "")}
	}
	var selects []driver.Select
	for _, text := range blank(driver.Description) {
		for _, assignee := range blank(driver.AssignedTo) {
			where := []driver.Cond{driver.Is(driver.Status, driver.Pending), text, assignee}
			selects = append(selects, driver.Select{Kind: driver.Task, Where: where, Limit: limit, Omit: BulkyProps()})
		}
	}
	return Part{selects, func(found [][]driver.Record) { *into = decodeAll[Task](slices.Concat(found...)) }}
}

// ScanDue reports whether it is time to look for other programs' tasks.
func (v View) ScanDue() bool { return v.ScanIn() <= 0 }

// ScanIn is the time until the next scan.
func (v View) ScanIn() time.Duration {
	switch age := v.Now.Sub(v.Dispatch.ScannedAt); {
	case v.Missing:
		return ScanEvery
	case age < -ScanEvery:
		return 0
	default:
		return ScanEvery - age
	}
}

// ReadAs reports whether two reads of a task found the same properties.
func (t *Task) ReadAs(other *Task) bool { return reflect.DeepEqual(t.raw, other.raw) }
