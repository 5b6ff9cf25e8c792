//go:build linux

package faults

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// serveProbe gives a member's sidecar a probe that the faults can make fail.
func (m *member) serveProbe() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if m.probeFails.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	m.t.Cleanup(server.Close)
	m.probe = server.URL
}

// failProbe starts the member anew afterwards, so that the pauses between its restarts do not grow.
func (m *member) failProbe(meanwhile func()) {
	m.probeFails.Store(true)
	meanwhile()
	m.probeFails.Store(false)
	m.kill()
	m.start()
}

// hangUntilRestarted reports false if there was no restart. None is due while the store is away,
// before the probe has passed, or if the worker was stopped with SQLite's write lock in its hands.
func (m *member) hangUntilRestarted(func()) (restarted bool) {
	m.failProbe(func() {
		hung := m.program()
		send(hung, syscall.SIGSTOP)
		restarted = within(5*infraThreshold, func() bool { return m.program() != hung })
		if restarted {
			assert.Error(m.t, hung.Signal(syscall.Signal(0)), "%s was started again beside its hung process", m.name)
		}
	})
	return restarted
}

// checkRestarts finds a restart that ended a process which was advancing: the untouched agent's,
// or one that had stored a write within the functional threshold.
func (e *evidence) checkRestarts() (broken []string) {
	const stampPrecision = 2 * time.Millisecond
	for _, event := range e.events {
		if event.Code != fleet.CodeRestarted {
			continue
		}
		lately := span{event.At.Add(stampPrecision - functionalThreshold), event.At}
		advanced := slices.IndexFunc(e.ops, func(o op) bool {
			return o.Agent == event.Subject && o.Task != "" && o.Outcome == stored && lately.has(o.Call) && lately.has(o.Return)
		})
		switch {
		case event.Subject == untouched:
			broken = append(broken, fmt.Sprintf("%s was well, yet restarted at %s: %s", untouched, stamp(event.At), event.Detail))
		case advanced >= 0:
			broken = append(broken, fmt.Sprintf("%s was restarted at %s, just after %s",
				event.Subject, stamp(event.At), e.ops[advanced]))
		}
	}
	return broken
}

// handBacks returns the claims that a worker gave up because it was told to stop. They leave no event.
func (e *evidence) handBacks() (ops []op) {
	for _, task := range e.tasks {
		for _, attempt := range task.History {
			hasEvent := func(event fleet.Event) bool {
				_, released := releasedFrom(event)
				return released && event.Subject == task.ID && event.At.Equal(attempt.EndedAt)
			}
			if attempt.Outcome == "returned" && !slices.ContainsFunc(e.events, hasEvent) {
				ops = append(ops, e.releaseAt(attempt.EndedAt, attempt.Agent, task.ID))
			}
		}
	}
	return ops
}
