package sim

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/restart"
	"github.com/lubdub-go/lubdub/internal/host/succession"
	"github.com/lubdub-go/lubdub/internal/host/turns"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// startSidecar is called with the lock held. before is the program's last process, or nil.
func (w *world) startSidecar(ctx context.Context, p, before *process, options []heartbeat.Option) {
	probe := heartbeat.WithProbe(func(context.Context) error {
		if p.kind == probed && p.isGone() {
			return errors.New("connection refused")
		}
		return nil
	})
	db := p.side.db()
	var err error
	if p.writer, err = heartbeat.NewWriter(db, p.agents, append([]heartbeat.Option{probe}, options...)...); err != nil {
		w.fail("%v", err)
		return
	}
	p.manager = turns.New(storeio.From(db), p.id, p.agents, quiet)
	p.journal = w.takeJournal(p)
	p.manager.Meter().SetJournal(p.journal)
	// This is what a lock that the kernel has dropped would show.
	proven := p.sameHost && before != nil && before.isGone() && before.side.ended
	w.running.Go(func() {
		if proven {
			gone := records.Instance{ID: before.id, Host: before.name, Agents: before.agents}
			_ = succession.Close(ctx, storeio.From(db), gone, false) // else it ages out
		}
		var beside sync.WaitGroup
		if p.kind == gateway {
			beside.Go(func() { p.manager.Run(ctx) })
		}
		if p.restartHung {
			beside.Go(func() { w.restartIfHung(ctx, p, storeio.From(db)) })
		}
		w.must(p.writer.Run(ctx))
		beside.Wait()
		var exit *heartbeat.Exit
		w.locked(func() { exit, p.journal.holder = p.exit, nil })
		for tries := 0; exit != nil && tries < 3 && p.writer.ReportExit(w.ctx, *exit) != nil; tries++ {
			timing.Sleep(w.ctx, time.Second)
		}
	})
}

func (w *world) restartIfHung(ctx context.Context, p *process, store storeio.Store) {
	reason := restart.Await(ctx, store, p.id, p.manager.Vitals)
	w.locked(func() {
		if reason == "" || p.isGone() || p.stopping {
			return
		}
		w.sawRestart(p, reason)
		p.die(&heartbeat.Exit{Detail: "was ended as hung"})
		if again := p.program; w.processes[p.name] == p {
			w.after(time.Second, func() { w.start(again) })
		}
	})
}
