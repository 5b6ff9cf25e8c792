package records

import (
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Properties lists the name of every property that a record can have, for a store that has to know them beforehand.
var Properties = sync.OnceValue(func() []string {
	names := []string{driver.EndedAt, failoverEnded, failoverLasted}
	for _, record := range []Record{
		&Agent{}, &Dispatch{}, &Event{}, &Failover{}, &Hold{}, &Instance{}, &Metric{}, &Mute{},
		&Notification{}, &Problem{}, &Queue{}, &Receiver{}, &Role{}, &StoredPolicy{}, &Task{}, &Watch{},
		&FleetShare{}, &Receipt{}, &Rolled{}, &Rollup{},
	} {
		names = slices.AppendSeq(names, maps.Keys(layoutOf(reflect.TypeOf(record).Elem()).properties))
	}
	slices.Sort(names)
	return slices.Compact(names)
})
