package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Report returns a check's table, its open problems and its summary.
func Report(r failover.Report) string {
	text := Table(r.Agents, "", []string{"AGENT", "STATE", "INFRA", "FUNCTIONAL", "REASON"}, func(a failover.AgentReport) []any {
		return []any{a.Name, a.State, a.InfraAgeSeconds, a.FunctionalAgeSeconds, Remarks(a)}
	})
	text += troubledInstances(r.Agents)
	text += Problems(r.Problems, r.CheckedAt)
	text += "\n" + Linef("%s", Summary(r))
	for _, note := range r.Notes {
		text += Linef("%s", note)
	}
	return text
}

// Problems returns a section of open problems. Each has its age, since its detail is from when it opened.
func Problems(problems []fleet.Problem, now time.Time) string {
	return topSection(problems, []string{"PROBLEM", "SEVERITY", "SUBJECT", "OPENED", "DETAIL"}, func(p fleet.Problem) []any {
		return []any{p.Code, p.Severity, p.Subject, Took(p.Since, now) + " ago", limits.Ends(p.Detail, 300)}
	})
}

// troubledInstances lists the replicas that are stuck, dead, cooling or lately lost. An only instance has its agent's line.
func troubledInstances(agents []failover.AgentReport) string {
	troubles := []failover.State{failover.Stuck, failover.Dead, failover.Cooling}
	var rows [][]any
	for _, a := range agents {
		all := slices.Concat(a.Instances, a.LostInstances)
		for _, i := range all {
			if len(all) > 1 && slices.Contains(troubles, i.State) {
				rows = append(rows, []any{a.Name, i.Host, i.PID, i.State, i.Reason})
			}
		}
	}
	return topSection(rows, []string{"INSTANCE OF", "HOST", "PID", "STATE", "REASON"}, asIs)
}

// Remarks returns an agent's reason, with whatever else is out of the ordinary.
func Remarks(a failover.AgentReport) string {
	remarks := []string{a.Reason}
	busy := a.Activity != failover.Idle && a.Activity != "" && a.State != failover.Dead
	if busy && !strings.HasPrefix(a.Reason, string(a.Activity)) {
		remarks[0] = string(a.Activity) + ": " + a.Reason
	}
	if a.Mode != fleet.Active {
		remarks = append(remarks, string(a.Mode))
	}
	if a.Brake != "" {
		remarks = append(remarks, "braked: "+a.Brake)
	}
	if a.Degraded {
		remarks = append(remarks, "cooling down")
	}
	if a.ServedBy != a.Name {
		remarks = append(remarks, "served by "+a.ServedBy)
	}
	return strings.Join(remarks, "; ")
}

// Summary returns a report in one line, such as "warning: 5 healthy, 1 stuck; no monitor".
func Summary(r failover.Report) string {
	count := map[failover.State]int{}
	for _, agent := range r.Agents {
		count[agent.State]++
	}
	var parts []string
	for _, state := range []failover.State{failover.Healthy, failover.Quiet, failover.Unknown, failover.Stuck, failover.Dead} {
		if count[state] > 0 {
			parts = append(parts, fmt.Sprint(count[state], " ", state))
		}
	}
	monitor := "no monitor"
	switch {
	case r.MonitorRunning:
		monitor = "monitor running"
	case r.MonitorAgeSeconds != nil:
		monitor = "monitor last ran " + cell(r.MonitorAgeSeconds) + " ago"
	}
	return fmt.Sprintf("%s: %s; %s", r.Status, human.Join(parts), monitor)
}

// Event returns an event as one line. Its columns have a fixed width, so that a stream of them lines up.
func Event(e fleet.Event) string {
	return Linef("%s  %-8s  %-19s  %-8s  %s: %s", cell(e.At), e.Severity, e.Code, e.Change, e.Subject, e.Detail)
}

// Tasks returns a table of tasks.
func Tasks(tasks []fleet.Task) string {
	return Table(tasks, "no tasks", []string{"ID", "STATUS", "PRIORITY", "FOR", "CLAIMED BY", "ATTEMPTS", "DESCRIPTION"},
		func(t fleet.Task) []any {
			return []any{t.ID, t.Status, t.Priority, t.AssignedTo, t.ClaimedBy, t.Attempts, limits.Cut(t.Description, 60)}
		})
}

// Task returns each property that a task has, one to a line, under its JSON name.
func Task(t fleet.Task) string {
	return Properties([][]any{
		{"id", t.ID}, {"token", t.Token}, {"status", t.Status}, {"type", t.Type}, {"priority", t.Priority},
		{"project", t.Project},
		{"assigned_to", t.AssignedTo}, {"delegated_by", t.DelegatedBy}, {"claimed_by", t.ClaimedBy}, {"attempts", t.Attempts},
		{"created_at", t.CreatedAt}, {"not_before", t.NotBefore}, {"claimed_at", t.ClaimedAt}, {"completed_at", t.CompletedAt},
		{"step", t.Step}, {"checkpoint", t.Checkpoint}, {"description", t.Description}, {"results", t.Results},
		{"error_message", t.ErrorMessage}, {"cost_usd", Dollars(t.CostUSD)},
	}...)
}
