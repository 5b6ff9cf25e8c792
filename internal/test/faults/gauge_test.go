//go:build linux

package faults

import (
	"bytes"
	"encoding/json"
	"os"
	"runtime"
	"time"

	"github.com/lubdub-go/lubdub/internal/app/lubdub"
	"github.com/lubdub-go/lubdub/internal/app/sidecar"
)

// gauge is what a process holds at one moment.
type gauge struct {
	HeapKiB, Goroutines int
	Descriptors         int // its connections and open files
}

// runGauged is a program's own main, beside a loop that appends gauges to a
// file. From outside, neither goroutines nor the live heap can be seen.
func runGauged(path string, every time.Duration, argv []string) int {
	file, err := os.Create(path)
	if err != nil {
		panic(err)
	}
	go func() {
		for range time.Tick(every) {
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			open, _ := os.ReadDir("/proc/self/fd")
			_ = json.NewEncoder(file).Encode(gauge{int(memory.HeapAlloc >> 10), runtime.NumGoroutine(), len(open)})
		}
	}()
	if argv[0] == "heartbeat-writer" {
		return sidecar.Main(argv[1:], os.Stdin, os.Stdout, os.Stderr)
	}
	return lubdub.Main(argv[1:], os.Stdin, os.Stdout, os.Stderr)
}

func readGauges(path string) (gauges []gauge) {
	data, _ := os.ReadFile(path)
	for line := range bytes.Lines(data) {
		var g gauge
		if json.Unmarshal(line, &g) == nil { // the last may be half written
			gauges = append(gauges, g)
		}
	}
	return gauges
}

// floorOf returns the least of each figure. Work in hand comes and goes, but a leak lifts the floor.
func floorOf(gauges []gauge) gauge {
	floor := gauges[0]
	for _, g := range gauges {
		floor = gauge{min(floor.HeapKiB, g.HeapKiB), min(floor.Goroutines, g.Goroutines), min(floor.Descriptors, g.Descriptors)}
	}
	return floor
}
