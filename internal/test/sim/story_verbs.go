package sim

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// perform carries out one command of a story.
func (w *world) perform(line int, words []string) {
	s := &sentence{rest: words}
	switch verb := s.next(); verb {
	case "worker":
		w.start(parseWorker(s))
	case "sidecar":
		w.start(program{name: s.next(), kind: sidecar, agents: strings.Fields(s.remainder())})
	case "batch":
		w.start(program{name: s.next(), kind: batch, agents: []string{s.next()}, lasts: s.duration()})
	case "gateway":
		w.start(program{name: s.next(), kind: gateway, restartHung: s.accept("restarts"), agents: strings.Fields(s.remainder())})
	case "turn":
		w.performTurn(s)
	case "spend":
		w.performSpend(s)
	case "task":
		s.check(w.enqueue(w.db, parseJob(s)))
	case "delegate":
		_, err := delegation.Delegate(w.ctx, w.db, delegation.Request{ID: s.next(), Description: s.remainder()})
		s.check(err)
	case "run":
		_, err := heartbeat.NewAgent(w.db, s.next()).StartRun(w.ctx, "project", 1)
		s.check(err)
	case "beat":
		s.check(heartbeat.NewAgent(w.db, s.next()).Beat(w.ctx))
	case "cool":
		w.cool(s)
	case "store":
		r, known := map[string]reach{"up": answering, "down": refusing, "silent": silent}[s.next()]
		if w.setReach(r); !known {
			s.refuse("the store can be up, down or silent")
		}
	case "sleep":
		w.suspend(s.duration())
	case "delete":
		w.editByHand(s, driver.Change{Kind: driver.Agent, Key: s.next(), Expect: driver.Exists, Delete: true})
	case "unlink":
		w.editByHand(s, driver.Change{Kind: driver.Task, Key: s.next(), Expect: driver.Exists, Unlink: true})
	case "switch":
		_, err := failover.NewOperator(w.db).SwitchRole(w.ctx, s.next(), s.next())
		if refused := s.accept("refused"); refused != errors.Is(err, fleet.ErrWrongState) || !refused && err != nil {
			s.refuse("the switch gave %v", err)
		}
	case "before-release", "before-failback":
		command := strings.Fields(s.remainder())
		trap := map[string]*func(){"before-release": &w.beforeRelease, "before-failback": &w.beforeFailback}[verb]
		w.locked(func() {
			*trap = func() {
				w.perform(line, command)
				time.Sleep(2 * time.Second) // time for it to tell, well within the monitor's deadline
			}
		})
	case "expect":
		w.expect(s)
	default:
		w.performOn(s, verb, s.next())
	}
	if !s.done() {
		s.refuse("%q is left over", s.remainder())
	}
	if s.err != nil {
		w.locked(func() { w.fail("line %d, %q: %v", line, strings.Join(words, " "), s.err) })
	}
}

func (s *sentence) check(err error) { s.err = cmp.Or(s.err, err) }

func (w *world) performOn(s *sentence, verb, name string) {
	var p *process
	w.locked(func() { p = w.processes[name] })
	switch {
	case p == nil:
		s.refuse("there is no process %q", name)
	case verb == "start":
		w.start(p.program)
	case verb == "heal":
		w.heal(p)
	case !w.hit(p, verb):
		s.refuse("there is no command %q", verb)
	}
}

func (w *world) performTurn(s *sentence) {
	t := &turn{id: s.next(), agent: s.next(), does: s.next(), lasts: 24 * time.Hour}
	if s.accept("for") {
		t.lasts = s.duration()
	}
	t.stubborn = s.accept("stubborn")
	var p *process
	w.locked(func() {
		for _, other := range w.everyone {
			if other.kind == gateway && slices.Contains(other.agents, t.agent) {
				p = other
			}
		}
	})
	t.takeStyle()
	if p == nil || !t.doomed() && !slices.Contains([]string{steps, quietTool, polls, waits}, t.does) {
		s.refuse("%s has no gateway, or a turn cannot do %q", t.agent, t.does)
		return
	}
	w.beginTurn(p, t)
}

func (w *world) performSpend(s *sentence) {
	var p *process
	name := s.next()
	if w.locked(func() { p = w.processes[name] }); p == nil || p.kind != gateway {
		s.refuse("there is no gateway %q", name)
		return
	}
	w.runAway(p, s.next(), 10, 24*time.Hour)
}

func (w *world) cool(s *sentence) {
	request := failover.CooldownRequest{Agent: s.next(), Reason: fleet.Reason(s.next())}
	if s.accept("model") {
		request.Model = s.next()
	}
	if s.accept("for") {
		request.RetryAfter = s.duration()
	}
	_, err := failover.NewOperator(w.db).AddCooldown(w.ctx, request)
	s.check(err)
}

func (w *world) editByHand(s *sentence, change driver.Change) {
	_, err := storeio.Backend(w.db).Commit(w.ctx, driver.Commit{Changes: []driver.Change{change}})
	s.check(err)
}

func parseWorker(s *sentence) program {
	p := program{name: s.next(), agents: []string{s.next()}}
	for !s.done() {
		switch word := s.next(); word {
		case "embedded":
			p.kind = embedded
		case "probed":
			p.kind = probed
		case "restarts":
			p.restartHung = true
		case "fails-all":
			p.failsAll = true
		case "same-host":
			p.sameHost = true
		case "slots":
			p.concurrency = s.number()
		case "respawns":
			p.respawn = s.duration()
		case "crashes-after":
			p.crashAfter = s.duration()
		default:
			s.refuse("a worker has no option %q", word)
		}
	}
	return p
}

func parseJob(s *sentence) job {
	j := job{Request: delegation.Request{ID: s.next(), Description: "work"}, takes: time.Second}
	flags := map[string]*bool{
		"silent": &j.silent, "loops": &j.loops, "stubborn": &j.stubborn, "hangs-once": &j.hangs, "moves-on": &j.movesOn,
		"crashes": &j.crashes, "delegated": &j.delegated,
	}
	for !s.done() {
		switch word := s.next(); {
		case flags[word] != nil:
			*flags[word] = true
		case word == "to":
			j.To = s.next()
		case word == "takes":
			j.takes = s.duration()
		case word == "expects":
			j.expect = s.duration()
		case word == "strides":
			j.stride = s.duration()
		case word == "awaits":
			j.awaits = s.next()
		case word == "waits":
			j.waits = s.duration()
		case word == "timeout":
			j.Timeout = s.duration()
		case word == "fails":
			j.fails = &heartbeat.Failure{}
		case word == "fails-with":
			j.fails = &heartbeat.Failure{Reason: fleet.Reason(s.next())}
		default:
			s.refuse("a task has no option %q", word)
		}
	}
	return j
}
