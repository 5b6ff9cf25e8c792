package sim

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// thing is something that a story can count: words that pick it out, and its text.
type thing struct {
	tags []string
	text string
}

type things []thing

func (all *things) add(text, format string, args ...any) {
	*all = append(*all, thing{strings.Fields(fmt.Sprintf(format, args...)), text})
}

// expect checks "[COUNT] NOUN TAG… [saying TEXT]".
func (w *world) expect(s *sentence) {
	least, most := 1, 1
	switch {
	case s.accept("no"):
		least, most = 0, 0
	case s.accept("at-least"):
		least, most = s.number(), math.MaxInt
	case s.accept("at-most"):
		least, most = 0, s.number()
	case !s.done() && s.rest[0][0] <= '9':
		least = s.number()
		most = least
	}
	all := w.list(s, strings.TrimSuffix(s.next(), "s"))
	tags, text, _ := strings.Cut(s.remainder(), "saying ")
	found := 0
	for _, t := range all {
		lacks := func(tag string) bool { return !slices.Contains(t.tags, tag) }
		if !slices.ContainsFunc(strings.Fields(tags), lacks) && strings.Contains(t.text, text) {
			found++
		}
	}
	if found < least || found > most {
		s.refuse("found %d among %v", found, all)
	}
}

func (w *world) list(s *sentence, noun string) (all things) {
	operator := failover.NewOperator(w.db)
	switch noun {
	case "agent", "instance", "problem":
		return w.listReport(s, noun)
	case "event", "alert":
		events, err := operator.Events(w.ctx, failover.EventFilter{})
		s.check(err)
		for _, e := range events {
			if noun == "event" || e.Severity.AtLeast(fleet.Warning) && e.Change != fleet.Resolved {
				all.add(e.Detail, "%s %s %s %s", e.Code, e.Change, e.Severity, e.Subject)
			}
		}
	case "task":
		for _, t := range w.tasks() {
			all.add(t.ErrorMessage, "%s %s to=%s by=%s attempts=%d token=%d", t.ID, t.Status, t.AssignedTo,
				t.ClaimedBy, t.Attempts, t.Token)
		}
	case "run":
		w.locked(func() {
			for _, r := range w.runs {
				all.add("", "%s %s refused=%t", r.task, r.process.name, r.refused)
			}
		})
	case "turn":
		w.locked(func() {
			for _, t := range w.turns {
				all.add("", "%s aborted=%t ended=%t", t.id, t.aborted, t.ended)
			}
		})
	case "role":
		role, _, err := heartbeat.NewAgent(w.db, "anyone").HoldsRole(w.ctx, s.next())
		s.check(err)
		all.add(role.Reason, "holder=%s epoch=%d", role.Holder, role.Epoch)
	case "cooldown":
		cooldowns, err := operator.Cooldowns(w.ctx)
		s.check(err)
		for _, c := range cooldowns {
			all.add("", "%s %s %s until=%.0fs", c.Agent, c.Model, c.Reason, c.Until.Sub(w.began).Round(time.Second).Seconds())
		}
	case "spending":
		spending, err := operator.Spending(w.ctx, 24*time.Hour)
		s.check(err)
		for _, a := range spending.Agents {
			all.add("", "%s calls=%d cost=%g", a.Agent, a.Tokens/tokensPerCall, a.CostUSD)
		}
	case "notice":
		inbox, err := heartbeat.NewAgent(w.db, s.next()).Inbox(w.ctx)
		s.check(err)
		for _, n := range inbox {
			all.add(n.Summary, "%s %s", n.Type, n.TaskID)
		}
	case "node":
		snapshot, err := storeio.Backend(w.db).Load(w.ctx, driver.Select{Kind: driver.Agent})
		s.check(err)
		for _, node := range slices.Concat(snapshot.Records...) {
			all.add("", "%s status=%s", node.Key, node.Props[driver.Status])
		}
	default:
		s.refuse("a story cannot count %q", noun)
	}
	return all
}

func (w *world) listReport(s *sentence, noun string) (all things) {
	report, err := failover.Check(w.ctx, w.db, failover.CheckOptions{})
	s.check(err)
	if noun == "problem" {
		for _, p := range report.Problems {
			all.add(p.Detail, "%s %s %s", p.Code, p.Severity, p.Subject)
		}
		return all
	}
	for _, a := range report.Agents {
		beat := "never"
		if a.InfraAgeSeconds != nil {
			beat = fmt.Sprintf("%.0fs", report.CheckedAt.Sub(w.began).Seconds()-*a.InfraAgeSeconds+0.01)
		}
		if noun == "agent" {
			all.add(a.Reason, "%s %s %s severity=%s beat=%s degraded=%t served-by=%s",
				a.Name, a.State, a.Activity, a.Severity, beat, a.Degraded, a.ServedBy)
			continue
		}
		for _, i := range a.Instances {
			all.add(i.Reason, "%s %s %s", a.Name, i.Host, i.State)
		}
		for _, i := range a.LostInstances {
			all.add(i.Reason, "%s %s lost", a.Name, i.Host)
		}
	}
	return all
}
