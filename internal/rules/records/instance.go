package records

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Instance is one run of a process that a sidecar vouches for.
type Instance struct {
	stored
	ID        string
	Host      string    `stored:"host,omitzero"`
	PID       int       `stored:"pid,omitzero"` // 0 if no process is watched
	Release   string    `stored:"release,omitzero"`
	Agents    []string  `stored:"agents,omitzero"` // sorted
	StartedAt time.Time `stored:"started_at,omitzero"`
	LastSeen  time.Time `stored:"last_seen,omitzero"`
	// Via names the Server that it beats through, if it does not reach the store itself.
	Via string `stored:"via,omitzero"`
	// IntervalSeconds is how often it beats, which lags behind a change of policy by one beat.
	IntervalSeconds float64 `stored:"interval_seconds,omitzero"`
	// Budgets are its own limits, by agent. Those under "" are for each of its agents.
	Budgets map[string][]spend.Limit `stored:"budgets,omitzero"`

	// Withheld says why its sidecar, which still reached the store at WithheldAt, does not beat.
	// It holds until LastSeen is later.
	Withheld   string    `stored:"withheld,omitzero"`
	WithheldAt time.Time `stored:"withheld_at,omitzero"`

	// HungAt is when a monitor last took an overdue task from it. Its next poll or claim clears that.
	HungAt time.Time `stored:"hung_at,omitzero"`
	// LostAt is when a monitor last took a task from it that was hung or, after a silence, timed out. It is cleared alike.
	// A timeout is no verdict, since a worker may be about to report it, but a restart can wait to see.
	LostAt time.Time `stored:"lost_at,omitzero"`
	// RestartsHung means that its sidecar restarts it if it hangs. RestartedAt is when that sidecar decided to.
	RestartsHung bool      `stored:"restarts_hung,omitzero"`
	RestartedAt  time.Time `stored:"restarted_at,omitzero"`
	// ActedAt is when it last did something that no task shows: a functional heartbeat, or a failure. Polls do not count.
	ActedAt time.Time `stored:"acted_at,omitzero"`

	// Turns are its open turns, as far as there is room.
	Turns []activity.Turn `stored:"turns,omitzero"`
	// OmittedTurns has the marks of the others, and AbortTurns the ids of those that an operator wants ended, both by agent.
	OmittedTurns map[string][]uint32 `stored:"omitted_turns,omitzero"`
	AbortTurns   map[string][]string `stored:"abort_turns,omitzero"`
	// Exchanges are those of its agents that have gone on for too long.
	Exchanges []activity.Exchange `stored:"exchanges,omitzero"`
	// ListenedAt is when each agent that listens last said so. A process that is told to end has none.
	ListenedAt map[string]time.Time `stored:"listened_at,omitzero"`
	// ProxyUnused means that it has a proxy, and has seen no model call.
	ProxyUnused bool `stored:"proxy_unused,omitzero"`
	// NewsID names the last news of turns that was added to its agents, so that a repeated write adds nothing.
	NewsID string `stored:"tallied,omitzero"`

	// An instance is closed by its exit, for good, or as lost, until it beats again.
	Open        bool      `stored:"open,omitzero"`
	ClosedAt    time.Time `stored:"closed_at,omitzero"`
	ExitedAt    time.Time `stored:"exited_at,omitzero"`
	ExitPlanned bool      `stored:"exit_planned,omitzero"`
	ExitUnasked bool      `stored:"exit_unasked,omitzero"`
	ExitDetail  string    `stored:"exit_detail,omitzero"`
}

func (i *Instance) identity() (driver.Kind, *string) { return driver.Instance, &i.ID }

// Covers reports whether the instance beats for an agent.
func (i *Instance) Covers(agent string) bool {
	_, found := slices.BinarySearch(i.Agents, agent)
	return found
}

// Label names the instance for people.
func (i *Instance) Label() string {
	if i.PID == 0 {
		return fmt.Sprintf("instance %s on %s", i.ID, cmp.Or(i.Host, "an unknown host"))
	}
	return fmt.Sprintf("process %d on %s", i.PID, cmp.Or(i.Host, "an unknown host"))
}

// OpenInstances reads the instances that have neither exited nor been given up.
func OpenInstances(into *[]Instance, conds ...driver.Cond) Part {
	return Where(into, append([]driver.Cond{driver.Is(driver.Open, true)}, conds...)...)
}

// Arrive prepares for an instance's first beat, or its first after a silence:
// it registers the instance and its agents, and restarts their functional
// clocks where they have been away. known and agents are as read.
func (tx *Tx) Arrive(known *Instance, spec Instance, agents []Agent) {
	first := known.LastSeen.IsZero() // it may have been stored already, for a probe that failed
	restarted := first && spec.PID != 0
	if first {
		known.StartedAt, known.LastSeen, known.Open = cmp.Or(known.StartedAt, tx.Now), tx.Now, true
	}
	known.Host, known.PID, known.Release, known.Agents = spec.Host, spec.PID, spec.Release, spec.Agents
	known.IntervalSeconds = spec.IntervalSeconds
	tx.Save(known)

	for _, agent := range AgentsNamed(spec.Agents, agents) {
		away := tx.Now.Sub(agent.Infra) > tx.Policy.Agent(agent.Name).InfraThreshold || agent.ExitAt.After(agent.Infra)
		// A sidecar that is back from an outage says nothing for an agent already found hung.
		if restarted || away && (!agent.FoundHung() || first) {
			agent.UpSince = tx.Now
		}
		if first {
			agent.SucceededBefore = agent.SucceededAt
		}
		if spec.Release != "" && first && spec.Release != agent.Release {
			agent.Release = spec.Release
			tx.forgiveOldRelease(&agent)
		}
		tx.welcomeBack(&agent, known)
		tx.SaveAgent(&agent)
	}
}

// Withhold says why a sidecar does not beat. An instance that is new has never been seen, and has no agents registered yet.
func (tx *Tx) Withhold(known *Instance, spec Instance, reason string) {
	if !known.Exists() {
		known.Host, known.PID, known.Release, known.Agents = spec.Host, spec.PID, spec.Release, spec.Agents
		known.StartedAt = tx.Now
	}
	if known.ExitedAt.IsZero() {
		known.Withheld, known.WithheldAt, known.Open, known.ClosedAt = reason, tx.Now, true, time.Time{}
		tx.Save(known, &known.ExitedAt, &known.LastSeen)
	}
}
