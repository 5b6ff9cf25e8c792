package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (r *Report) examineFleet(f *facts) {
	r.run("writes", "", f.writes)
	r.run("agents", human.Count(len(f.members), "agent")+", each stored once", f.agents)
	if len(f.members) > 0 {
		r.run("heartbeats", "a sidecar beats for every agent that needs a process", f.heartbeats)
		r.run("hangs", "every agent has shown its work", f.hangs)
		r.run("standbys", "no standby is missing, or shares its primary's only process", f.standbys)
	}
	if len(f.budgeted()) > 0 {
		r.run("budgets", "every agent with a budget reports its usage", f.budgets)
	}
	r.run("timestamps", "none is unreadable or from the future", f.timestamps)
	r.run("tasks", "every waiting task has an id, and an agent or the pool", f.queues)
	r.run("monitor", "a monitor is running", f.monitor)
	r.run("alerts", "no receiver is known to refuse them", f.alerts)
}

func (f *facts) alerts(s *section) {
	for _, p := range f.problems {
		if p.Code == fleet.CodeAlertsFailing {
			s.say(Problem, p.Detail, "Mend its URL in the monitor's settings.")
		}
	}
}

func (f *facts) writes(s *section) {
	switch {
	case f.doubt.Refusing:
		s.say(Problem, f.doubt.Why, f.doubt.Hint)
	case f.doubt.Why != "":
		s.say(Advice, f.doubt.Why, f.doubt.Hint)
	}
}

func (f *facts) agents(s *section) {
	if len(f.members) == 0 {
		s.say(Advice, "no agent has ever had a heartbeat", "Start heartbeat-writer, or declare agents with `lubdub apply`.")
	}
	nodes := map[string]int{}
	for _, n := range f.nodes {
		nodes[n.Key]++
	}
	var duplicates, split, legacy []string
	for _, n := range f.nodes {
		id, _ := n.Props["id"].(string)
		beats := n.Props[driver.InfraHeartbeat] != nil || n.Props[driver.LastHeartbeat] != nil
		if n.Key != "" && nodes[n.Key] > 1 {
			duplicates = append(duplicates, n.Key)
		}
		switch {
		case !beats || id == n.Key && id != "":
		case n.Key == "":
			split = append(split, fmt.Sprintf("the node with id %q and no name", id))
		case id != "" && f.known[id] != nil && f.known[n.Key] != nil:
			split = append(split, fmt.Sprintf("%s (id %s)", n.Key, id))
		}
	}
	for _, n := range f.legacy {
		legacy = append(legacy, cmp.Or(n.Key, "(no name)"))
	}
	s.list(Problem, "several Agent nodes share a name", duplicates,
		"lubdub reads them as one, but your own queries may not. Run `lubdub migrate --dry-run`, then `lubdub migrate`.")
	s.list(Problem, "heartbeats are split: some go to a profile node, where they do not count for the agent", split,
		"Write heartbeats to the node that has the agent's name, not its id, and remove them from the profile node.")
	s.list(Advice, "heartbeats are split between Agent and an older monitor's AgentHeartbeat", legacy,
		"lubdub reads both. Once heartbeat-writer runs and that monitor is stopped, run `lubdub migrate`.")
}

func (f *facts) heartbeats(s *section) {
	var noInfra, stale, doubted []string
	for _, a := range f.members {
		if a.Mode() == fleet.Paused || a.Unreadable() != nil || f.resting[a.Name] {
			continue
		}
		settings := f.Policy.Agent(a.Name)
		switch age := f.Now.Sub(records.Latest(a.InfraBeat(), a.ExitAt)); { // a short run can exit before its first beat
		case a.InfraBeat().IsZero() && a.ExitAt.IsZero():
			noInfra = append(noInfra, a.Name)
		case age > settings.InfraThreshold && f.doubt.Why != "":
			doubted = append(doubted, a.Name)
		case age > settings.InfraThreshold:
			stale = append(stale, fmt.Sprintf("%s (for %s)", a.Name, human.Rough(age)))
		case f.hasNoProcess(a):
			stale = append(stale, a.Name+" (its process has exited)")
		}
	}
	s.list(Problem, "nothing writes the infra heartbeat, so the check says dead", noInfra,
		"Name the agent in heartbeat-writer's --agents or roster, spelt exactly so.")
	s.list(Problem, "the infra heartbeat is no longer written", stale,
		"Restart the agent and its heartbeat-writer, or run `lubdub agent retire` for it. "+
			"If your own code writes it, it has to write UTC or give a zone.")
	s.list(Advice, "cannot tell whether these still beat, since the store may have kept their beats out", doubted,
		"Restart none of them for that. See the finding on writes.")
}

// hasNoProcess reports an agent that has never beaten, or whose last process has exited.
func (f *facts) hasNoProcess(a *records.Agent) bool {
	return !a.ExitAt.Before(a.InfraBeat()) && len(f.processesOf(a.Name)) == 0
}

// processesOf lists the instances that are beating for an agent.
func (f *facts) processesOf(agent string) (live []*records.Instance) {
	for i := range f.instances {
		instance := &f.instances[i]
		if instance.Covers(agent) && f.Now.Sub(instance.LastSeen) <= f.Policy.Agent(agent).InfraThreshold {
			live = append(live, instance)
		}
	}
	return live
}

func (f *facts) standbys(s *section) {
	var missing, noDefault, together []string
	for _, a := range f.members {
		standbys := f.Policy.Agent(a.Name).Standby
		var present []string
		for _, standby := range standbys {
			pair := standby + " for " + a.Name
			switch known := f.known[standby]; {
			case known != nil && known.HasBeaten():
				present = append(present, standby)
			case f.Policy.Agents[a.Name].Standby == nil:
				noDefault = append(noDefault, pair)
			default:
				missing = append(missing, pair)
			}
		}
		own := f.processesOf(a.Name)
		elsewhere := func(standby string) bool { return !slices.Equal(f.processesOf(standby), own) }
		if len(own) == 1 && len(present) > 0 && !slices.ContainsFunc(present, elsewhere) {
			together = append(together, fmt.Sprintf("%s and %s (%s)", a.Name, strings.Join(present, " and "), own[0].Label()))
		}
	}
	s.list(Problem, "a standby does not exist, or has never had a heartbeat", missing,
		"Start it, or correct `standby` in the fleet file and run `lubdub apply`.")
	s.list(Advice, "the default standby does not exist", noDefault,
		"Name another under `standby` in the fleet file, or none with `standby: []`.")
	s.list(Advice, "a primary and its standby are behind one process", together,
		"The standby can cover a hang, but a crash takes both. "+
			"To survive that, run it in another process, with its own heartbeat-writer.")
}

func (f *facts) timestamps(s *section) {
	var unreadable, future []string
	note := func(subject string, at time.Time) {
		// A stamp written during the read is ahead by no more than the read can take.
		if ahead := at.Sub(f.Now); ahead > driver.CallTimeout {
			future = append(future, fmt.Sprintf("%s (by %s)", subject, human.Rough(ahead)))
		}
	}
	for _, a := range f.members {
		if err := a.Unreadable(); err != nil {
			unreadable = append(unreadable, fmt.Sprintf("agent %s (%s)", a.Name, err))
		}
		note("the infra heartbeat of "+a.Name, a.InfraBeat())
		note("the functional heartbeat of "+a.Name, a.Functional)
	}
	for _, n := range f.legacy {
		if _, err := driver.ParseStamp(n.Props[driver.LastSeen]); err != nil {
			unreadable = append(unreadable, fmt.Sprintf("the AgentHeartbeat of %s (last_seen: %s)", n.Key, err))
		}
	}
	for _, t := range f.tasks {
		if err := t.Unreadable(); err != nil {
			unreadable = append(unreadable, fmt.Sprintf("task %s (%s)", t.ID, err))
		}
		note("task "+t.ID, records.Latest(t.CreatedAt, t.ClaimedAt))
	}
	s.list(Problem, "unreadable", unreadable, "Correct or remove the property, and have its writer store a time as datetime().")
	s.list(Problem, "stamped in the future", future,
		"Check the clock of the program that writes it. "+
			"A time without a zone is read as UTC, so write datetime() or an aware time, not local time.")
}

func (f *facts) queues(s *section) {
	if f.unusableIDs > 0 {
		s.say(Problem,
			"no usable id on "+human.Count(f.unusableIDs, "unfinished task")+", which lubdub can neither hand out nor release",
			"Give each a text id, such as SET t.id = coalesce(toString(t.id), randomUUID()), and have their writer do the same.")
	}
	s.list(Problem, "several tasks share an id", f.sharedIDs,
		"Give each an id of its own: lubdub tells tasks apart by nothing else.")

	var blank []string
	for _, t := range f.blank {
		if t.ID != "" {
			blank = append(blank, t.ID)
		}
	}
	s.list(Advice, "pending tasks with neither a description nor an assigned_to are left alone", blank,
		"If agents should take them, have their writer set one of the two.")

	var unserved []string
	note := func(queue string) {
		servedByStandby := func(r records.Role) bool { return r.Primary == queue && f.known[r.Holder] != nil }
		if queue != limits.Pool && f.known[queue] == nil && !slices.ContainsFunc(f.roles, servedByStandby) {
			unserved = append(unserved, queue)
		}
	}
	for queue := range f.depths {
		note(queue)
	}
	for _, t := range f.tasks {
		if t.Status == fleet.Pending {
			note(t.QueueName())
		}
	}
	s.list(Problem, "tasks wait for an agent that does not exist or is retired", unserved,
		"Start that agent, correct the tasks' assigned_to, or cancel them; `lubdub task list --status pending` shows them.")
}

func (f *facts) monitor(s *section) {
	const (
		cost   = ", so nothing releases a dead agent's tasks, and after the network to the store fails there is no grace"
		remedy = "Run `lubdub monitor`, or add --monitor to heartbeat-writer."
	)
	switch {
	case !f.watch.Exists():
		s.say(Advice, "no monitor has ever run"+cost, remedy)
	case f.watch.Overdue(f.Now, f.Policy) && f.doubt.Why != "":
		s.say(Advice, "cannot tell whether a monitor runs, since the store may have kept its passes out",
			"See the finding on writes.")
	case f.watch.Overdue(f.Now, f.Policy):
		s.say(Problem, "no monitor has run for "+human.Rough(f.Now.Sub(f.watch.PassedAt))+cost, remedy)
	}
}
