package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/host/turns"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

type kind int

const (
	worker   kind = iota // a worker, as the child of a sidecar that reports its exit
	probed               // a worker, beside a sidecar that only probes it
	embedded             // a worker that runs its own writer
	sidecar              // a sidecar with nothing behind it
	gateway              // a runtime that listens and has turns, as the child of a sidecar
	batch                // a program that runs for a while and exits with status 0, as the child of a sidecar
	monitor
)

// program says how to start a process.
type program struct {
	name        string
	kind        kind
	agents      []string
	concurrency int
	respawn     time.Duration // a supervisor restarts it this long after a crash
	crashAfter  time.Duration // it crashes this long after each claim
	lasts       time.Duration // of a batch
	spendsUntil time.Time     // each of a gateway's agents runs away until then
	restartHung bool
	failsAll    bool // it fails every task, in words that say nothing of the cause
	sameHost    bool // each run can prove that the one before is gone
}

// process is one run of a program.
type process struct {
	program
	id         string
	main, side *link // the program's own, and its sidecar's
	writer     *heartbeat.Writer
	manager    *turns.Manager
	journal    *journal
	living     context.Context    // its turns end with it
	stop       context.CancelFunc // asks it to stop, as SIGTERM does
	stopBeats  context.CancelFunc
	gone       chan struct{}
	exit       *heartbeat.Exit

	// What really happened to it, for the referee.
	startedAt   time.Time
	unwell      bool
	stopping    bool
	wellFrom    time.Time // the end of its latest fault
	beatAt      time.Time // its latest stored beat
	beatByTimer time.Time // the same, by its own clock
}

func (w *world) start(prog program) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := &process{program: prog, id: fmt.Sprintf("%s.%d", prog.name, len(w.everyone)+1), gone: make(chan struct{})}
	p.startedAt, p.wellFrom = w.now(), w.now()
	before := w.processes[p.name]
	p.main, p.side = w.newLink(p.id, p), w.newLink(p.id+"'s sidecar", p)
	w.processes[p.name], w.everyone = p, append(w.everyone, p)
	w.note("%s starts %v", p.id, p.agents)

	var working, beating context.Context
	working, p.stop = context.WithCancel(w.ctx)
	p.living = working
	beating, p.stopBeats = context.WithCancel(w.ctx)
	options := []heartbeat.Option{heartbeat.WithLogger(quiet), heartbeat.WithProcess(p.name, len(w.everyone)),
		heartbeat.WithRelease("")}
	switch p.kind {
	case monitor:
		w.running.Go(func() { w.watch(working, p) })
		return
	case embedded:
		options = append(options, heartbeat.WithInstance(""))
	default:
		w.startSidecar(beating, p, before, append(options, heartbeat.WithInstance(p.id)))
		options = []heartbeat.Option{heartbeat.WithLogger(quiet), heartbeat.WithInstance(p.id)}
	}
	if p.kind == gateway {
		w.running.Go(func() { w.listen(working, p) })
		for i, agent := range p.agents {
			w.runAway(p, agent, 5+6*i, time.Until(p.spendsUntil))
		}
	} else if p.kind == batch {
		w.after(p.lasts, func() {
			w.locked(func() { p.die(&heartbeat.Exit{Planned: true, Unasked: true, Detail: "exited with status 0"}) })
		})
	} else if p.kind != sidecar {
		agent := heartbeat.NewAgent(p.main.db(), p.agents[0], options...)
		w.running.Go(func() {
			err := agent.Work(working, w.handler(p), heartbeat.WithPollInterval(w.pace),
				heartbeat.WithConcurrency(max(p.concurrency, 1)))
			if errors.Is(err, heartbeat.ErrWedged) { // its main would exit with that error
				w.hit(p, crash)
				return
			}
			w.must(err)
			w.locked(func() { p.die(&heartbeat.Exit{Planned: true}) })
		})
	}
}

func (w *world) watch(ctx context.Context, p *process) {
	m, err := failover.NewMonitor(p.main.db(), failover.MonitorOptions{
		Interval: w.pace, Logger: quiet,
		AfterPass: func(report failover.PassReport, err error) {
			if err == nil {
				w.locked(func() { w.sawPass(report.At) })
			}
		},
	})
	if err == nil {
		err = m.Run(ctx)
	}
	w.must(err)
}

func (p *process) isGone() bool {
	select {
	case <-p.gone:
		return true
	default:
		return false
	}
}

// die ends the program. Its sidecar, if it is the parent, then reports exit.
func (p *process) die(exit *heartbeat.Exit) {
	if p.isGone() {
		return
	}
	close(p.gone)
	p.main.end()
	p.stop()
	if p.unwell = true; p.kind != probed {
		p.exit = exit
		p.stopBeats()
	}
}

// The faults.
const (
	crash       = "crash"        // the program dies, and its sidecar sees it
	kill        = "kill"         // the program and its sidecar die together
	killSidecar = "kill-sidecar" // only the sidecar dies
	stop        = "stop"         // a planned stop
	hang        = "hang"         // the program stands still, and its sidecar beats on
	stall       = "stall"        // the same, from just before its next write
	freeze      = "freeze"       // both stand still
	cut         = "cut"          // both run, and cannot reach the store
	loseReplies = "lose-replies"
	delayWrites = "delay-writes"
	loseWakeUps = "lose-wake-ups"
)

// hit injects a fault, and reports false if there is no such fault.
func (w *world) hit(p *process, fault string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch fault {
	case crash:
		if p.respawn > 0 && !p.isGone() {
			again := p.program
			w.after(p.respawn, func() { w.start(again) })
		}
		p.die(&heartbeat.Exit{Detail: "crashed"})
	case kill, killSidecar:
		p.side.end()
		if p.stopBeats(); fault == kill {
			p.die(nil)
		}
	case stop:
		p.stopping = true
		if p.stop(); p.kind == sidecar || p.kind == monitor {
			p.die(nil)
		} else if p.kind == gateway {
			p.die(&heartbeat.Exit{Planned: true})
		}
	case hang:
		p.main.freeze()
	case stall:
		p.main.freezeAtWrite = true
	case freeze:
		p.main.freeze()
		p.side.freeze()
	case cut:
		p.main.cut, p.side.cut = true, true
	case loseReplies:
		p.main.lossy, p.side.lossy = true, true
	case delayWrites:
		p.main.tardy, p.side.tardy = true, true
	case loseWakeUps: // they are only hints, so this excuses nothing
		p.main.deaf = true
		w.inject(fault, p.id)
		return true
	default:
		return false
	}
	if p.kind == monitor {
		w.monitorHit = true
	}
	if fault != loseReplies { // those are the store's doing, so they excuse nothing
		p.unwell = true
	}
	w.inject(fault, p.id)
	return true
}

// heal ends the faults that can end, and a habit of crashing.
func (w *world) heal(p *process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, l := range []*link{p.main, p.side} {
		l.thaw()
		l.cut, l.lossy, l.tardy, l.deaf = false, false, false, false
	}
	if !p.main.ended && !p.side.ended && !p.stopping {
		p.unwell, p.wellFrom = false, w.now()
	}
	p.crashAfter = 0
	w.note("%s is healed", p.id)
}
