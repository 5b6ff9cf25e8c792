package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// queueState is the one read of a claim: all that decides whether and where an agent may take.
type queueState struct {
	records.View
	readAt time.Time // by the local clock

	agent     records.Agent
	roles     []records.Role
	instances []records.Instance
	heads     []records.Task // of peeked
	reserved  []records.Task // of peeked, and of the agents that it stands by for
	due       []records.Task
	solos     []records.Task // the held tasks that run alone
	replayed  []records.Task
	spent     records.FleetShares
	limits    []spend.Limit // the claimer's own

	peeked, queues []string
	instance       string
}

func (a *claimer) readQueues(ctx context.Context, request *claimRequest) (*queueState, error) {
	a.mu.Lock()
	s := &queueState{peeked: a.queues, readAt: time.Now(), limits: request.limits}
	a.mu.Unlock()
	parts := []records.Part{
		records.One(&s.agent, a.name),
		records.Where(&s.roles, driver.Is(driver.Holder, a.name)),
		records.Heads(&s.heads, s.peeked),
		records.ReservedTasks(&s.reserved, slices.Concat(s.peeked, records.StandsByFor(a.store.Policy().Policy, a.name))),
		records.DueTasks(&s.due),
		records.HeldTasks(&s.solos, driver.Is(driver.Solo, true)),
		s.spent.Part(),
	}
	parts = append(parts, a.candidateInstances(&s.instances)...)
	if request.mayRepeat() {
		parts = append(parts, records.Where(&s.replayed, driver.Is(driver.ClaimID, request.id)))
	}
	view, err := a.store.Read(ctx, parts...)
	if err != nil {
		return nil, err
	}
	s.View = view
	s.queues, s.instance = queuesOf(a.name, s.Policy, s.roles), a.instanceAmong(view, s.instances)
	request.idle = s.idle(a.tier)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queues = s.queues
	return s, nil
}

// reuseFor is how long a busy agent claims without reading. The store still
// refuses the claim if a mode, a cooldown, a role or the policy has changed.
const reuseFor = time.Second

// reusable reports whether a claim can still go by this state. Only a new read starts a scan that is due.
func (s *queueState) reusable() bool {
	age, later := time.Since(s.readAt), s.View
	later.Now = s.Now.Add(age)
	return age < reuseFor && !later.ScanDue()
}

// queuesOf lists an agent's own queue, the queues of the roles that it holds and, unless it keeps out, the pool.
func queuesOf(agent string, p *policy.Policy, held []records.Role) []string {
	queues := []string{agent}
	if !p.Agents[agent].SkipsPool {
		queues = append(queues, limits.Pool)
	}
	for _, role := range held {
		queues = append(queues, role.Primary)
	}
	slices.Sort(queues)
	return slices.Compact(queues)
}

// ownInstance returns the record of the instance that a claim belongs to, which is empty if there is none.
func (s *queueState) ownInstance() *records.Instance {
	if i := slices.IndexFunc(s.instances, func(i records.Instance) bool { return i.ID == s.instance }); i >= 0 {
		return &s.instances[i]
	}
	return &records.Instance{}
}

func noTask(format string, args ...any) error {
	return errs.New(fleet.ErrNoTask, "nothing to claim: "+format, args...)
}

// refusal says why the agent may not claim, or is nil.
func (s *queueState) refusal(tier string) error {
	name := s.agent.Name
	if mode := s.agent.Mode(); mode != fleet.Active {
		return noTask("%s is %s", name, mode)
	}
	if why := s.Braked(&s.agent, s.spent.Total(s.Now), s.limits); why != "" {
		return noTask("%s is braked: %s", name, why)
	}
	if reason := s.agent.Degraded(s.Policy.Agent(name), s.Now, s.ownInstance()); reason != "" {
		return noTask("%s is cooling down (%s)", name, reason)
	}
	if s.runsSolo() {
		return noTask("this process holds a task that was held in a crash, and runs it alone")
	}
	if tier == "" {
		return nil
	}
	_, err := pickModel(s.View, &s.agent, tier)
	if errors.Is(err, fleet.ErrNoModel) {
		return noTask("%w", err)
	}
	return err
}

func (s *queueState) runsSolo() bool {
	return s.instance != "" && slices.ContainsFunc(s.solos, func(t records.Task) bool { return t.Instance == s.instance })
}

// first returns the task that a claim would get. With known false, the agent has gained a queue that was not peeked at.
func (s *queueState) first() (head *records.Task, known bool) {
	if !slices.Equal(s.peeked, s.queues) {
		return nil, false
	}
	if len(s.heads) == 0 {
		return nil, true
	}
	return new(slices.MinFunc(s.heads, records.ClaimOrder)), true
}

// reservedFirst lists the reserved tasks that are ready and come before the first of the queues, in their order.
func (s *queueState) reservedFirst() []records.Task {
	head, _ := s.first()
	ahead := slices.DeleteFunc(slices.Clone(s.reserved), func(t records.Task) bool {
		behind := head != nil && records.ClaimOrder(*head, t) < 0
		open := slices.Contains(s.queues, t.Queue) || slices.Contains(t.Standbys(s.Policy), s.agent.Name)
		return behind || t.ReadyAt.After(s.Now) || !open || t.Queue != t.QueueName()
	})
	slices.SortFunc(ahead, records.ClaimOrder)
	return ahead
}

// stampDue keeps an idle agent to one write in each beat interval.
func (s *queueState) stampDue() bool {
	age := s.Now.Sub(s.agent.Functional)
	convicted := s.agent.Verdict != "" && s.agent.Functional.Equal(s.agent.VerdictBeat)
	return age >= s.Policy.BeatInterval || age < -time.Second || convicted
}

func (s *queueState) claim(request *claimRequest) records.Claim {
	expect := cmp.Or(request.Expect.Duration(), s.Policy.Agent(s.agent.Name).Expect)
	return records.Claim{ID: request.id, Agent: s.agent.Name, Instance: s.instance, Expect: expect}
}

// idle says what to wait for if the claim finds nothing.
func (s *queueState) idle(tier string) agentapi.Idle {
	limit := s.Policy.BeatInterval
	if !s.stampDue() { // a little late, so that one replica stamps and the others find that done
		limit = min(limit, s.agent.Functional.Add(limit).Sub(s.Now)+random.Around(limit/60))
	}
	for _, cooldown := range s.agent.Cooldowns {
		if left := cooldown.Until.Sub(s.Now); left > 0 {
			limit = min(limit, left)
		}
	}
	idle := agentapi.Idle{Revision: s.Dispatch.Revision, Limit: agentapi.SecondsOf(limit)}
	head, _ := s.first()
	refused, soloFirst := s.refusal(tier) != nil, head != nil && head.Solo
	if !refused && !soloFirst {
		idle.Queues = s.queues
	}
	idle.Polls = s.runsSolo() || !refused && (soloFirst || len(s.reserved) > 0)
	return idle
}
