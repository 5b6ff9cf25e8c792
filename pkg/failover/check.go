package failover

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/survey"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// ErrNoAgents means that a check found nobody to judge.
var ErrNoAgents = errors.New("no agents")

// Tier names the heartbeats that a check judges. Empty is both.
type Tier string

// The tiers.
const (
	BothTiers      Tier = "both"
	InfraTier      Tier = records.InfraTier      // "infra": the process is there
	FunctionalTier Tier = records.FunctionalTier // "functional": the agent works
)

// CheckOptions narrows or relaxes a check. The zero value judges the whole fleet by its stored policy.
type CheckOptions struct {
	// Agents limits the check to these. One that does not exist is dead.
	Agents []string
	Tier   Tier
	// IdleOK counts a quiet agent as ok.
	IdleOK bool
	// The thresholds replace the policy's, for every agent.
	InfraThreshold      time.Duration
	FunctionalThreshold time.Duration
	// RequireMonitor makes the status critical unless a monitor is running.
	RequireMonitor bool
	// Release counts only the infra heartbeats of instances of that release.
	Release string
}

func (o *CheckOptions) check() error {
	o.Tier = cmp.Or(human.Tidy(o.Tier), BothTiers)
	switch {
	case o.Tier != BothTiers && o.Tier != InfraTier && o.Tier != FunctionalTier:
		return errs.Invalidf("%.64q is not a tier; use both, infra or functional", o.Tier)
	case o.Release != "" && o.Tier == FunctionalTier:
		return errs.Invalidf("a release is told by infra heartbeats, which the functional tier leaves out; drop one of the two")
	case o.InfraThreshold < 0 || o.FunctionalThreshold < 0:
		return errs.Invalidf("a threshold cannot be negative")
	}
	err := limits.OptionalName("release", o.Release)
	for _, name := range o.Agents {
		err = cmp.Or(err, limits.AgentName(name))
	}
	return err
}

// Check reports on the fleet. It writes nothing. If it cannot tell, as when the
// store is away or has no agents, it returns the error and a report that says the same.
// So it does, with [fleet.ErrUnavailable] and every agent in the report, when
// agents are silent and the store refuses writes, or did until a moment ago.
func Check(ctx context.Context, db *fleet.DB, options CheckOptions) (Report, error) {
	if err := options.check(); err != nil {
		return Unable(err), err
	}
	var s health.Snapshot
	report, err := check(ctx, storeio.From(db), &s, options)
	if err != nil {
		return Unable(err), err
	}
	return doubt(ctx, storeio.From(db), &s, options, report)
}

func check(ctx context.Context, store storeio.Store, s *health.Snapshot, o CheckOptions) (Report, error) {
	var err error
	if s.View, err = store.Read(ctx, s.Parts()...); err != nil {
		return Report{}, err
	}
	if s.Missing {
		return Report{}, errs.New(ErrNoAgents, "there is no fleet in %s: nothing has written to it", store).
			WithHint("Start heartbeat-writer, or name the store with LUBDUB_DB or NEO4J_URI.")
	}
	report, idle := reportOn(s, s.Clock(), o)
	awaited, err := survey.AddUnfiled(ctx, store, s, idle) // an agent is idle only if no other program's task waits for it either
	if err != nil {
		return Report{}, err
	}
	if awaited {
		report, _ = reportOn(s, s.Clock(), o)
	}
	if len(report.Agents) == 0 {
		return Report{}, errs.New(ErrNoAgents, "there are no agents to judge in %s", store).
			WithHint("Start heartbeat-writer, or declare agents with `lubdub apply`.")
	}
	return report, nil
}

func reportOn(s *health.Snapshot, c health.Clock, o CheckOptions) (report Report, idle []*health.Member) {
	f := health.Gather(s)
	chosen := f.Choose(o.Agents)
	report = Report{
		Status: StatusOK, CheckedAt: s.Now, Agents: make([]AgentReport, len(chosen)), Problems: problemsOf(s, f, o.Agents),
		MonitorAgeSeconds: ageSeconds(s.Watch.PassedAt, s.Now),
		MonitorRunning:    s.Watch.Exists() && !s.Watch.Overdue(s.Now, s.Policy),
	}
	for i, m := range chosen {
		report.Agents[i] = reportOnAgent(m, c, o)
		report.raise(report.Agents[i].Severity)
		// In the infra tier, a waiting task counts only against an agent that may have no process.
		if m.Unattended(c) && (o.Tier != InfraTier || m.Settings.InstancesWanted() == 0) {
			idle = append(idle, m)
		}
	}
	d := f.DegradationOf(chosen)
	if report.DegradedCount = len(d.Members); report.DegradedCount > 0 {
		report.Notes = append(report.Notes, d.Detail())
		report.raise(d.Severity)
	}
	if o.RequireMonitor && !report.MonitorRunning {
		note := "no monitor has ever run; start `lubdub monitor`"
		if s.Watch.Exists() {
			note = "no monitor has run for " + human.Rough(s.Now.Sub(s.Watch.PassedAt)) + "; start `lubdub monitor`"
		}
		report.Notes = append(report.Notes, note)
		report.raise(fleet.Critical)
	}
	return report, idle
}

// problemsOf lists the open problems, less those of agents that were not named.
func problemsOf(s *health.Snapshot, f *health.Fleet, named []string) []fleet.Problem {
	problems := make([]fleet.Problem, 0, len(s.Problems))
	for _, p := range s.Problems {
		if len(named) == 0 || f.ByName[p.Subject] == nil || slices.Contains(named, p.Subject) {
			problems = append(problems, p.Problem)
		}
	}
	slices.SortFunc(problems, func(a, b fleet.Problem) int {
		switch {
		case !b.Severity.AtLeast(a.Severity):
			return -1
		case !a.Severity.AtLeast(b.Severity):
			return 1
		}
		return cmp.Or(b.Since.Compare(a.Since), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Code, b.Code))
	})
	return problems
}
