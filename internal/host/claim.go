package host

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/wake"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// maxRemembered bounds the claimers and the claims that a host remembers. One that it forgets costs a read.
const maxRemembered = 1024

// remember adds to a cache, and evicts any entry if that is full.
func remember[K comparable, V any](cache map[K]V, key K, value V) {
	for other := range cache {
		if len(cache) < maxRemembered {
			break
		}
		delete(cache, other)
	}
	cache[key] = value
}

type claimerKey struct{ name, instance, tier string }

// claimer is what a host remembers of one agent from one claim to the next.
type claimer struct {
	claimerKey
	store   storeio.Store
	machine string

	busyState atomic.Pointer[queueState] // the last read, while claims keep finding tasks

	mu       sync.Mutex
	queues   []string           // as of the last read
	lostRuns map[runSlot]string // by what was asked, the id of a run whose write may have landed
}

// CheckClaim refuses a request that no state of the fleet could make right.
func CheckClaim(agent string, r agentapi.ClaimRequest) error {
	err := cmp.Or(limits.AgentName(agent), limits.OptionalName("instance id", r.Instance),
		limits.OptionalName("claim id", r.ClaimID), r.Expect.Check("expected silence"))
	if tier := human.Tidy(r.Tier); tier != "" {
		return cmp.Or(err, checkTier(tier))
	}
	return err
}

func (v *Verbs) claimer(agent string, r agentapi.ClaimRequest) (*claimer, error) {
	if err := cmp.Or(CheckClaim(agent, r), v.admit(agent, r.Instance)); err != nil {
		return nil, err
	}
	key := claimerKey{agent, cmp.Or(r.Instance, v.instance), human.Tidy(r.Tier)}
	v.mu.Lock()
	defer v.mu.Unlock()
	a := v.claimers[key]
	if a == nil {
		a = &claimer{claimerKey: key, store: v.store, machine: v.machine, lostRuns: map[runSlot]string{}}
		a.queues = queuesOf(agent, v.store.Policy().Policy, nil)
		remember(v.claimers, key, a)
	}
	return a, nil
}

// claimRequest is one try for a task.
type claimRequest struct {
	agentapi.ClaimRequest
	id     string
	limits []spend.Limit // its Budget
	idle   agentapi.Idle // set by each read
}

func (r *claimRequest) mayRepeat() bool { return r.ClaimID != "" && !r.FirstTry }

// Claim implements [agentapi.API].
func (v *Verbs) Claim(ctx context.Context, agent string, r agentapi.ClaimRequest) (agentapi.ClaimReply, error) {
	a, err := v.claimer(agent, r)
	if err != nil {
		return agentapi.ClaimReply{}, err
	}
	request := &claimRequest{ClaimRequest: r, id: r.ClaimID}
	if request.limits, err = spend.ParseLimits(r.Budget); err != nil {
		return agentapi.ClaimReply{}, err
	}
	if request.id == "" {
		request.id = random.ID()
	}
	taken, err := a.dequeue(ctx, request)
	switch {
	case errors.Is(err, fleet.ErrNoTask):
		return agentapi.ClaimReply{Reason: err.Error(), NoModel: errors.Is(err, fleet.ErrNoModel), Idle: request.idle}, nil
	case err != nil:
		return agentapi.ClaimReply{}, err
	}
	v.keep(taken)
	return agentapi.ClaimReply{
		Task: new(taken.record.Task), Model: taken.model, Serial: taken.record.Order,
		Timeout: taken.record.Timeout(v.store.Policy().Policy).Seconds(),
	}, nil
}

// Claims implements [agentapi.API]. A Host answers from memory, so that an outage holds no helper up.
func (v *Verbs) Claims(ctx context.Context, prefix string) (_ []agentapi.Held, err error) {
	var tasks []records.Task
	if v.serves == nil {
		_, err = v.store.Read(ctx, records.HeldTasks(&tasks))
	} else {
		v.mu.Lock()
		for _, c := range v.claims {
			tasks = append(tasks, c.record)
		}
		v.mu.Unlock()
	}
	found := []agentapi.Held{}
	for _, task := range tasks {
		if strings.HasPrefix(task.ClaimID, prefix) {
			found = append(found, agentapi.Held{Agent: task.ClaimedBy, Task: task.ID, Token: task.Token})
		}
	}
	return found, err
}

// Await implements [agentapi.API].
func (v *Verbs) Await(ctx context.Context, _ string, idle agentapi.Idle) error {
	for _, queue := range idle.Queues { // they go into the read that all waiters share
		if err := limits.Name("queue", queue); err != nil {
			return err
		}
	}
	limit, every := idle.Limit.Duration(), idle.Every.Duration()
	if idle.Polls {
		limit = min(limit, random.Around(cmp.Or(every, timing.Interval)))
	}
	v.store.Await(ctx, wake.Want{Revision: idle.Revision, Claims: true, Queues: idle.Queues, Every: every}, limit)
	return nil
}

// candidateInstances reads the instances that the agent's work may belong to.
func (a *claimer) candidateInstances(into *[]records.Instance) []records.Part {
	switch {
	case a.instance != "":
		return []records.Part{records.Some(into, driver.Select{Keys: []string{a.instance}, Omit: []string{"agents"}})}
	case a.machine == "":
		return nil
	default:
		return []records.Part{records.OpenInstances(into, driver.Is("host", a.machine))}
	}
}

// instanceAmong returns the instance that a claim or a run belongs to: the named one, else the only live one on this host.
func (a *claimer) instanceAmong(view records.View, candidates []records.Instance) string {
	if a.instance != "" {
		if len(candidates) > 0 && !candidates[0].ExitedAt.IsZero() {
			return "" // this process has outlived the one that was watched
		}
		return a.instance
	}
	var live []string
	for _, instance := range candidates {
		if instance.Covers(a.name) && view.Now.Sub(instance.LastSeen) <= view.Policy.Agent(a.name).InfraThreshold {
			live = append(live, instance.ID)
		}
	}
	if len(live) != 1 {
		return ""
	}
	return live[0]
}
