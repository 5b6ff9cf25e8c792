package failover

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/records"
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
func Check(ctx context.Context, db *fleet.DB, options CheckOptions) (Report, error) {
	report, err := check(ctx, records.From(db), options)
	if err != nil {
		return Unable(err), err
	}
	return report, nil
}

func check(ctx context.Context, store records.Store, o CheckOptions) (Report, error) {
	if err := o.check(); err != nil {
		return Report{}, err
	}
	var s snapshot
	if err := s.load(ctx, store); err != nil {
		return Report{}, err
	}
	if s.Missing {
		return Report{}, errs.New(ErrNoAgents, "there is no fleet in %s: nothing has written to it", store).
			WithHint("Start heartbeat-writer, or name the store with LUBDUB_DB or NEO4J_URI.")
	}
	report, anyIdle := s.report(o)
	if anyIdle { // an agent is idle only if no other program's task waits for it either
		known := len(s.heads)
		if err := s.loadUnfiled(ctx, store); err != nil {
			return Report{}, err
		}
		if len(s.heads) > known {
			report, _ = s.report(o)
		}
	}
	if len(report.Agents) == 0 {
		return Report{}, errs.New(ErrNoAgents, "there are no agents to judge in %s", store).
			WithHint("Start heartbeat-writer, or declare agents with `lubdub apply`.")
	}
	return report, nil
}

func (s *snapshot) report(o CheckOptions) (report Report, anyIdle bool) {
	r, c := s.roster(), s.clock()
	chosen := r.choose(s, o.Agents)
	report = Report{
		Status: StatusOK, CheckedAt: s.Now, Agents: make([]AgentReport, len(chosen)), Problems: s.problemsOf(r, o.Agents),
		MonitorAgeSeconds: ageSeconds(s.watch.PassedAt, s.Now), MonitorRunning: s.watch.Exists() && !s.watch.Overdue(s.Now, s.Policy),
	}
	for i, m := range chosen {
		report.Agents[i] = m.report(c, o)
		report.raise(report.Agents[i].Severity)
		anyIdle = anyIdle || m.functional != fresh && len(m.held) == 0
	}
	d := degradationOf(chosen, r.members, s.Policy)
	if report.DegradedCount = len(d.members); report.DegradedCount > 0 {
		report.Notes = append(report.Notes, d.detail())
		report.raise(d.severity)
	}
	if o.RequireMonitor && !report.MonitorRunning {
		note := "no monitor has ever run; start `lubdub monitor`"
		if s.watch.Exists() {
			note = "no monitor has run for " + human.Rough(s.Now.Sub(s.watch.PassedAt)) + "; start `lubdub monitor`"
		}
		report.Notes = append(report.Notes, note)
		report.raise(fleet.Critical)
	}
	return report, anyIdle
}

// choose returns the fleet or, given names, those agents whether they exist or not.
func (r *roster) choose(s *snapshot, names []string) []*member {
	if len(names) == 0 {
		return r.members
	}
	var chosen []*member
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		m := r.byName[name]
		if m == nil {
			m = r.add(s, &records.Agent{Name: name})
		}
		if m.agent.Mode() != fleet.Retired {
			chosen = append(chosen, m)
		}
	}
	return chosen
}

func (m *member) report(c clock, o CheckOptions) AgentReport {
	if o.InfraThreshold > m.settings.InfraThreshold && m.agent.VerdictTier == records.InfraTier {
		m.agent.VerdictTier = "" // the monitor judged by a stricter limit than was asked for
	}
	m.settings.InfraThreshold = cmp.Or(o.InfraThreshold, m.settings.InfraThreshold)
	m.settings.FunctionalThreshold = cmp.Or(o.FunctionalThreshold, m.settings.FunctionalThreshold)
	m.judge(c)
	infra, infraAt := m.infra, m.infraBeat(c).at
	if o.Release != "" {
		infra, infraAt = m.releaseVerdict(c, o.Release)
	}
	v := worse(infra, m.functional)
	switch {
	case !m.inFleet:
		v = judged("", Dead, "no such agent has ever had a heartbeat")
	case o.Tier == InfraTier:
		v = infra
	case o.Tier == FunctionalTier:
		v = m.functional
	}
	report := AgentReport{
		Name: m.agent.Name, Verdict: v.Verdict, Severity: v.State.Severity(),
		InfraAgeSeconds: ageSeconds(infraAt, c.now), FunctionalAgeSeconds: ageSeconds(m.functionalBeat(c).at, c.now),
		InfraThresholdSeconds: m.settings.InfraThreshold.Seconds(), FunctionalThresholdSeconds: m.settings.FunctionalThreshold.Seconds(),
		Mode: m.agent.Mode(), Degraded: m.degraded != "", Cooldowns: m.agent.Cooling(c.now),
		HeldTasks: len(m.held), ServedBy: m.agent.Name, Unavailable: m.unavailable(),
	}
	if m.role != nil {
		report.ServedBy = m.role.Current().Holder
	}
	if report.Mode == fleet.Paused || o.IdleOK && v.State == Quiet {
		report.Severity = fleet.OK
	}
	return report
}

// releaseVerdict judges the infra tier by the instances of one release alone.
func (m *member) releaseVerdict(c clock, release string) (v verdict, beat time.Time) {
	only := evidence{settings: m.settings}
	for _, instance := range m.instances {
		if instance.Release == release {
			only.instances, beat = append(only.instances, instance), records.Latest(beat, instance.LastSeen)
		}
	}
	if beat.IsZero() {
		return judged(records.InfraTier, Dead, "no running instance of release %s", release), beat
	}
	only.agent = &records.Agent{Infra: beat}
	return only.infraVerdict(c), beat
}

// problemsOf lists the open problems, less those of agents that were not named.
func (s *snapshot) problemsOf(r roster, named []string) []fleet.Problem {
	problems := make([]fleet.Problem, 0, len(s.problems))
	for _, p := range s.problems {
		if len(named) == 0 || r.byName[p.Subject] == nil || slices.Contains(named, p.Subject) {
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
