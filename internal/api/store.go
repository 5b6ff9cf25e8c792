package api

import (
	"context"
	"net"
	"os"
	"sync"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
)

// relay is the store as other programs get it. It leaves word there of who depends on this monitor, and of
// when it was there, so that another monitor does not take its absence for their deaths.
type relay struct {
	storeio.Driver
	store storeio.Store

	mu    sync.Mutex
	name  string          // empty until it serves
	noted map[string]bool // the instances whose records name it
}

// Beat implements driver.Store.
func (r *relay) Beat(ctx context.Context, beat driver.Beat) (driver.Beaten, error) {
	beaten, err := r.Driver.Beat(ctx, beat)
	r.mu.Lock()
	name, noted := r.name, r.noted[beat.Instance]
	r.mu.Unlock()
	if err != nil || noted || name == "" || beaten.Stamped == 0 {
		return beaten, err
	}
	err = r.store.Update(ctx, func(tx *records.Tx) error {
		tx.NoteVia(beat.Instance, name)
		return nil
	})
	const maxNoted = 1 << 15 // to forget one costs a write
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.noted) == maxNoted {
		clear(r.noted)
	}
	r.noted[beat.Instance] = err == nil
	return beaten, nil
}

// announce says that the monitor is there until ctx ends. The passes report a store that fails.
func (r *relay) announce(ctx context.Context, listener net.Listener) {
	host, _ := os.Hostname()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	name := net.JoinHostPort(host, port)
	r.mu.Lock()
	r.name, r.noted = name, map[string]bool{}
	r.mu.Unlock()
	for going := true; going; going = timing.Sleep(ctx, r.store.Policy().BeatInterval/3) {
		var watch records.Watch
		_ = r.store.Update(ctx, func(tx *records.Tx) error {
			if watch.Exists() { // the first pass makes it
				tx.NoteServer(&watch, name)
			}
			return nil
		}, records.One(&watch, records.WatchKey))
	}
}
