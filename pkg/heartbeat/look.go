package heartbeat

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// look is the one read of a claim: all that decides whether and where an agent may take.
type look struct {
	records.View
	takenAt time.Time // by the local clock

	agent     records.Agent
	roles     []records.Role
	instances []records.Instance
	heads     []records.Task // of peeked
	due       []records.Task
	solos     []records.Task // the held tasks that run alone
	replayed  []records.Task

	peeked, queues []string
	instance       string
}

func (a *Agent) look(ctx context.Context, request claimRequest) (*look, error) {
	a.mu.Lock()
	l := &look{peeked: a.queues, takenAt: time.Now()}
	a.mu.Unlock()
	parts := []records.Part{
		records.One(&l.agent, a.name),
		records.Where(&l.roles, driver.Is(driver.Holder, a.name)),
		records.Heads(&l.heads, l.peeked),
		records.DueTasks(&l.due),
		records.HeldTasks(&l.solos, driver.Is(driver.Solo, true)),
	}
	switch {
	case a.instance != "":
		parts = append(parts, records.Some(&l.instances, driver.Select{Keys: []string{a.instance}, Omit: []string{"agents"}}))
	case !a.instanceSet:
		parts = append(parts, records.OpenInstances(&l.instances, driver.Is("host", a.host)))
	}
	if request.mayRepeat {
		parts = append(parts, records.Where(&l.replayed, driver.Is(driver.ClaimID, request.id)))
	}
	var err error
	if l.View, err = a.store.Read(ctx, parts...); err != nil {
		return nil, err
	}
	l.queues, l.instance = queuesOf(a.name, l.roles), l.instanceFor(a.instance)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queues = l.queues
	return l, nil
}

// lookLife is how long a busy agent claims without reading. The store still
// refuses the claim if a mode, a cooldown, a role or the policy has changed.
const lookLife = time.Second

// servesAfter reports whether a claim can still go by this look. Only a new look starts a scan that is due.
func (l *look) servesAfter(age time.Duration) bool {
	later := l.View
	later.Now = l.Now.Add(age)
	return age < lookLife && !later.ScanDue()
}

// queuesOf lists an agent's own queue, the pool, and the queues of the roles that it holds.
func queuesOf(agent string, held []records.Role) []string {
	queues := []string{agent, limits.Pool}
	for _, role := range held {
		queues = append(queues, role.Primary)
	}
	slices.Sort(queues)
	return slices.Compact(queues)
}

// instanceFor returns the instance that a claim belongs to: the named one, else the only live one on this host.
func (l *look) instanceFor(named string) string {
	if named != "" {
		if len(l.instances) > 0 && !l.instances[0].ExitedAt.IsZero() {
			return "" // this process has outlived the one that was watched
		}
		return named
	}
	var live []string
	for _, instance := range l.instances {
		if instance.Covers(l.agent.Name) && l.Now.Sub(instance.LastSeen) <= l.Policy.Agent(l.agent.Name).InfraThreshold {
			live = append(live, instance.ID)
		}
	}
	if len(live) != 1 {
		return ""
	}
	return live[0]
}

func noTask(format string, args ...any) error {
	return errs.New(fleet.ErrNoTask, "nothing to claim: "+format, args...)
}

// admit returns the model to work with, if a tier asks for one, or why the agent may not claim.
func (l *look) admit(tier string) (model string, refusal error) {
	name := l.agent.Name
	if mode := l.agent.Mode(); mode != fleet.Active {
		return "", noTask("%s is %s", name, mode)
	}
	if reason := l.agent.Degraded(l.Policy.Agent(name), l.Now); reason != "" {
		return "", noTask("%s is cooling down (%s)", name, reason)
	}
	if l.instance != "" && slices.ContainsFunc(l.solos, func(t records.Task) bool { return t.Instance == l.instance }) {
		return "", noTask("this process holds a task that was held in a crash, and runs it alone")
	}
	if tier == "" {
		return "", nil
	}
	model, err := pickModel(l.View, &l.agent, tier)
	if errors.Is(err, fleet.ErrNoModel) {
		err = noTask("%w", err)
	}
	return model, err
}

// first returns the task that a claim would get. With known false, the agent has gained a queue that was not peeked at.
func (l *look) first() (head *records.Task, known bool) {
	if !slices.Equal(l.peeked, l.queues) {
		return nil, false
	}
	if len(l.heads) == 0 {
		return nil, true
	}
	return new(slices.MinFunc(l.heads, records.ClaimOrder)), true
}

// stampDue keeps an idle agent to one write in each beat interval.
func (l *look) stampDue() bool {
	age := l.Now.Sub(l.agent.Functional)
	return age >= l.Policy.BeatInterval || age < -time.Second || l.agent.Verdict != "" && l.agent.Functional.Equal(l.agent.VerdictBeat)
}

func (l *look) claim(id string, expect time.Duration) records.Claim {
	return records.Claim{ID: id, Agent: l.agent.Name, Instance: l.instance, Expect: cmp.Or(expect, l.Policy.Agent(l.agent.Name).Expect)}
}

func checkExpect(d time.Duration) error {
	if d < 0 || d > human.MaxDuration {
		return errs.Invalidf("the expected silence %s is out of range", d)
	}
	return nil
}
