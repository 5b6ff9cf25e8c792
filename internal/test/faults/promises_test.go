//go:build linux

package faults

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

type span struct{ From, To time.Time }

func (s span) overlaps(other span) bool { return s.From.Before(other.To) && other.From.Before(s.To) }
func (s span) has(t time.Time) bool     { return t.After(s.From) && t.Before(s.To) }

func stamp(t time.Time) string { return t.UTC().Format("15:04:05.000") }

type injection struct {
	Fault string
	span
}

type death struct {
	agent string
	span
}

type cut struct {
	span
	readable bool
}

// evidence is all that a run leaves to judge.
type evidence struct {
	injected map[string]int
	timeline []injection
	deaths   []death // of agents that stayed down until they were declared dead
	outages  []span
	cuts     []cut  // the parts of outages in which the store was surely away
	slow     []span // the control's slow writes
	refusals int    // programs that ran to their end while cut off

	ops     []op
	reports []failover.Report
	events  []fleet.Event
	tasks   []fleet.Task
	readAt  time.Time // when events and tasks were read
}

func (e *evidence) brokenPromises() []string {
	convictions, _ := e.checkUntouched()
	return slices.Concat(checkTasks(e.taskOps()), e.checkEndings(), convictions, e.checkDeaths(), e.checkRoles(), e.checkCuts(),
		e.checkRestarts())
}

// releasedFrom returns the agent that an event took a task from, if it did.
func releasedFrom(event fleet.Event) (agent string, ok bool) {
	rest, ok := strings.CutPrefix(event.Detail, "released from ")
	agent, _, _ = strings.Cut(rest, ":")
	return agent, ok && event.Change == fleet.Action
}

// releaseAt is a release that was decided at a time, and stored some time before the end of the run.
func (e *evidence) releaseAt(at time.Time, agent, task string) op {
	const stampPrecision = time.Millisecond
	return op{Verb: release, Agent: agent, Task: task, Outcome: stored, Call: at.Add(-stampPrecision), Return: e.readAt}
}

// taskOps adds to the history the releases and hand-backs, and the last state of each task.
func (e *evidence) taskOps() []op {
	ops := slices.Concat(e.ops, e.handBacks())
	for _, event := range e.events {
		if agent, ok := releasedFrom(event); ok {
			ops = append(ops, e.releaseAt(event.At, agent, event.Subject))
		}
	}
	last := map[string]fleet.Task{}
	for _, o := range e.ops {
		if o.Verb == add {
			last[o.Task] = fleet.Task{} // unless it is found
		}
	}
	for _, task := range e.tasks {
		last[task.ID] = task
	}
	at := e.readAt.Add(time.Nanosecond)
	for id, task := range last {
		ops = append(ops, op{
			Verb: readTask, Task: id, Outcome: stored, Call: at, Return: at,
			Status: string(task.Status), Token: task.Token, Checkpoint: task.Checkpoint, Result: task.Results,
		})
	}
	return ops
}

func (e *evidence) checkEndings() (broken []string) {
	seen := map[string]bool{}
	for _, task := range e.tasks {
		if task.Status != fleet.Completed && task.Status != fleet.Failed {
			broken = append(broken, fmt.Sprintf("%s is still %s after the faults have stopped", task.ID, task.Status))
		}
		if seen[task.ID] {
			broken = append(broken, task.ID+" is stored twice")
		}
		seen[task.ID] = true
	}
	return broken
}

// checkUntouched finds the untouched agent declared dead, or losing a claim. The
// one excuse is that the control was starved just before, outside any outage.
func (e *evidence) checkUntouched() (broken []string, excused int) {
	for _, event := range e.events {
		from, released := releasedFrom(event)
		declared := event.Code == fleet.CodeAgentDead && event.Change == fleet.Opened && event.Subject == untouched
		if !declared && (!released || from != untouched) {
			continue
		}
		silence := span{event.At.Add(-infraThreshold), event.At}
		if slices.ContainsFunc(e.slow, func(s span) bool {
			return s.overlaps(silence) && !slices.ContainsFunc(e.outages, s.overlaps)
		}) {
			excused++
		} else {
			broken = append(broken, fmt.Sprintf("%s was well, yet at %s: %s %s: %s", untouched, stamp(event.At),
				event.Code, event.Subject, event.Detail))
		}
	}
	return broken, excused
}

// checkDeaths finds a killed agent that was called healthy, or declared dead late.
// Lateness is counted in monitors' passes, so a slow machine adds none.
func (e *evidence) checkDeaths() (broken []string) {
	const passesAllowed = 8 // a pass is recorded before it acts, and may be cut short
	for _, d := range e.deaths {
		var late int
		var lastPass time.Time
		for _, report := range e.reports {
			at := slices.IndexFunc(report.Agents, func(a failover.AgentReport) bool { return a.Name == d.agent })
			if !d.has(report.CheckedAt) || at < 0 || hasProblem(report.Problems, fleet.CodeAgentDead, d.agent) {
				continue
			}
			agent := report.Agents[at]
			beat := before(report.CheckedAt, agent.InfraAgeSeconds)
			if lastPossible := d.From.Add(driver.CallTimeout); beat.After(lastPossible) {
				beat = lastPossible
			}
			stale := beat.Add(infraThreshold + 2*time.Millisecond) // ages are rounded
			if agent.State == failover.Healthy && report.CheckedAt.After(stale) {
				broken = append(broken,
					fmt.Sprintf("%s was killed at %s, and healthy at %s", d.agent, stamp(d.From), stamp(report.CheckedAt)))
			}
			pass := before(report.CheckedAt, report.MonitorAgeSeconds)
			if pass.After(stale) && pass.Sub(lastPass) > 2*time.Millisecond && !e.inGrace(pass) &&
				!hasProblem(report.Problems, fleet.CodeFleetSilent, "") {
				late, lastPass = late+1, pass
			}
		}
		if late > passesAllowed {
			broken = append(broken, fmt.Sprintf("%s was killed at %s, and %d passes after its time did not declare it dead",
				d.agent, stamp(d.From), late))
		}
	}
	return broken
}

func before(t time.Time, seconds *float64) time.Time {
	if seconds == nil {
		return time.Time{}
	}
	return t.Add(-time.Duration(*seconds * float64(time.Second)))
}

func (e *evidence) inGrace(t time.Time) bool {
	return slices.ContainsFunc(e.events, func(event fleet.Event) bool {
		return event.Code == fleet.CodeBlindGap && span{event.At.Add(-time.Second), event.At.Add(grace)}.has(t)
	})
}

var roleMove = regexp.MustCompile(`^(?:the role is back with )?(\S+) (?:serves the role )?\(epoch (\d+)\)`)

// checkRoles finds two holders in one epoch, by workers' reads and the event log, and an epoch that went back.
func (e *evidence) checkRoles() (broken []string) {
	holders := map[int64]string{}
	note := func(epoch int64, holder string) {
		if other, known := holders[epoch]; known && other != holder {
			broken = append(broken, fmt.Sprintf("both %s and %s held the role in epoch %d", other, holder, epoch))
		}
		holders[epoch] = holder
	}
	for _, event := range e.events {
		if move := roleMove.FindStringSubmatch(event.Detail); move != nil && event.Code == fleet.CodeFailover {
			epoch, _ := strconv.ParseInt(move[2], 10, 64)
			note(epoch, move[1])
		}
	}
	firstSeen := map[int64]time.Time{}
	reads := slices.DeleteFunc(slices.Clone(e.ops), func(o op) bool { return o.Verb != readRole })
	for _, read := range reads {
		note(read.Token, read.Holder)
		if first, seen := firstSeen[read.Token]; !seen || read.Return.Before(first) {
			firstSeen[read.Token] = read.Return
		}
	}
	for _, read := range reads {
		for epoch, seen := range firstSeen {
			if epoch > read.Token && seen.Before(read.Call) {
				broken = append(broken,
					fmt.Sprintf("the role went back from epoch %d to %d at %s", epoch, read.Token, stamp(read.Call)))
			}
		}
	}
	return broken
}

// checkCuts finds an operation that was sent, and succeeded, while the store was away.
func (e *evidence) checkCuts() (broken []string) {
	for _, c := range e.cuts {
		for _, o := range e.ops {
			if o.Outcome == stored && c.has(o.Call) && c.has(o.Return) && (o.Verb != readRole || !c.readable) {
				broken = append(broken, fmt.Sprintf("it succeeded while the store was away: %s", o))
			}
		}
	}
	return broken
}
