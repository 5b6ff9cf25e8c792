//go:build linux

package faults

import (
	"context"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// fault breaks something, calls hold, and mends it. It reports whether it struck.
type fault struct {
	name   string
	inject func(hold func()) bool
	// longest bounds the hold. The default is twice the infra threshold.
	longest time.Duration
}

// lane is a series of faults, one at a time. Lanes run side by side.
type lane struct {
	faults []fault
	rest   time.Duration // the longest time between two
	before func()
	// opening lists the faults that come first, so that a short run has them too.
	opening []int
}

// run injects the lane's faults in shuffled rounds, until ctx ends.
func (r *rig) run(ctx context.Context, l lane, dice *rand.Rand) {
	upTo := func(longest time.Duration) time.Duration {
		return longest/8 + time.Duration(dice.Int64N(int64(longest*7/8)))
	}
	for round := l.opening; ; round = dice.Perm(len(l.faults)) {
		for _, i := range round {
			f := l.faults[i]
			if f.longest == 0 {
				f.longest = 2 * infraThreshold
			}
			rest, held := upTo(l.rest), upTo(f.longest)
			if !timing.Sleep(ctx, rest) {
				return
			}
			if l.before != nil {
				l.before()
			}
			start := time.Now()
			if f.inject(func() { timing.Sleep(ctx, held) }) {
				r.note(func(e *evidence) {
					e.injected[f.name]++
					e.timeline = append(e.timeline, injection{f.name, span{start, time.Now()}})
				})
			}
		}
	}
}

func always(inject func(hold func())) func(func()) bool {
	return func(hold func()) bool {
		inject(hold)
		return true
	}
}

func freeze(signal func(syscall.Signal)) func(func()) bool {
	return always(func(hold func()) {
		signal(syscall.SIGSTOP)
		hold()
		signal(syscall.SIGCONT)
	})
}

// The faults that every worker can meet.
const (
	vanish = iota
	hang
	crash
	replace
	wedge // only under a sidecar
)

func (r *rig) workerLane(m *member, opening ...int) lane {
	worker := func(signal syscall.Signal) { send(m.program(), signal) }
	sidecar := func(signal syscall.Signal) { send(m.top.Process, signal) }
	faults := []fault{
		vanish: {name: "SIGKILL of an agent, until it is declared dead", inject: always(func(func()) { r.killUntilDead(m) })},
		hang:   {name: "SIGSTOP of a worker", inject: freeze(worker)},
		crash: {name: "SIGKILL of a worker", longest: beatInterval, inject: always(func(hold func()) {
			worker(syscall.SIGKILL)
			assert.True(r.t, within(programtest.Patience, func() bool {
				return !m.top.running()
			}), "the sidecar of %s outlived it", m.name)
			m.kill()
			hold()
			m.start()
		})},
		replace: {name: "SIGKILL of an agent, started again at once", inject: always(func(func()) {
			m.kill()
			m.start()
		})},
	}
	if m.wrapped {
		faults = append(faults,
			fault{name: "SIGSTOP of a worker whose probe fails, until it is restarted", inject: m.hangUntilRestarted},
			fault{name: "a failing probe of a working worker", longest: 4 * infraThreshold, inject: always(m.failProbe)},
			fault{name: "SIGSTOP of a sidecar", inject: freeze(sidecar)},
			fault{name: "SIGSTOP of a worker and its sidecar", longest: 4 * infraThreshold,
				inject: freeze(func(signal syscall.Signal) {
					sidecar(signal)
					worker(signal)
				})},
			fault{name: "SIGKILL of a sidecar", inject: always(func(hold func()) {
				m.top.kill()
				hold()
				m.kill()
				m.start()
			})})
	}
	if link := r.links[m.name]; link != nil {
		faults = append(faults,
			fault{name: "proxy silent for one agent", inject: always(func(hold func()) {
				link.Silent()
				hold()
				link.Pass()
			})},
			dropReply(link, "a claim", "replayed:Task"), dropReply(link, "a checkpoint", checkpointText), dropReply(link,
				"a completion", resultText))
	}
	return lane{faults, 6 * time.Second, m.mustBeUp, opening}
}

func (r *rig) killUntilDead(m *member) {
	m.kill()
	killed := time.Now()
	// Only a last resort, with room for an outage: checkDeaths holds the monitors to the bound.
	declared := within(2*longestOutage, func() bool {
		report := r.latest()
		return report.CheckedAt.After(killed) && hasProblem(report.Problems, fleet.CodeAgentDead, m.name)
	})
	assert.True(r.t, declared, "%s was killed at %s and never declared dead", m.name, stamp(killed))
	r.note(func(e *evidence) { e.deaths = append(e.deaths, death{m.name, span{killed, time.Now()}}) })
	m.start()
}

func hasProblem(problems []fleet.Problem, code fleet.Code, subject string) bool {
	return slices.ContainsFunc(problems, func(p fleet.Problem) bool {
		return p.Code == code && (subject == "" || p.Subject == subject)
	})
}

// monitorLane is one monitor's. Now and then both are down.
func monitorLane(m *member) lane {
	return lane{[]fault{
		{name: "SIGKILL of a monitor", inject: always(func(hold func()) {
			m.kill()
			hold()
			m.start()
		})},
		{name: "SIGSTOP of a monitor", inject: freeze(func(signal syscall.Signal) { send(m.self, signal) })},
	}, 20 * time.Second, m.mustBeUp, nil}
}
