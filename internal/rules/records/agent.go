package records

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/rollup"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Agent is an Agent node, or several of one name read as one.
type Agent struct {
	stored
	Name       string    `stored:"name"`
	Infra      time.Time `stored:"infra_heartbeat,omitzero"`
	Functional time.Time `stored:"last_heartbeat,omitzero"`
	Status     string    `stored:"status,omitzero"`

	SetMode    fleet.Mode `stored:"lubdub_mode,omitzero"` // empty is active
	DeclaredAt time.Time  `stored:"lubdub_declared_at,omitzero"`
	UpSince    time.Time  `stored:"lubdub_up_since,omitzero"` // where the functional clock last restarted
	Release    string     `stored:"lubdub_release,omitzero"`

	// RemovedFrom is the mode that it had, while it is retired only because its instance no longer has it.
	RemovedFrom fleet.Mode `stored:"lubdub_removed_from,omitzero"`

	// The latest reported exit of any of its instances.
	ExitAt         time.Time `stored:"lubdub_exit_at,omitzero"`
	ExitPlanned    bool      `stored:"lubdub_exit_planned,omitzero"`
	ExitUnasked    bool      `stored:"lubdub_exit_unasked,omitzero"`
	ExitDetail     string    `stored:"lubdub_exit_detail,omitzero"`
	ExitForRestart bool      `stored:"lubdub_exit_for_restart,omitzero"` // its sidecar ended it as hung, and starts another
	ExitFinal      bool      `stored:"lubdub_exit_final,omitzero"`       // it was planned, and no other is expected
	// LostInstances are the latest of its instances that crashed or fell silent, oldest first.
	LostInstances []LostInstance `stored:"lubdub_lost_instances,omitzero"`

	// Only an agent with success_every has these: since when it has had that, its
	// latest success, and the latest from before its newest instance started.
	ScheduledAt     time.Time `stored:"lubdub_scheduled_at,omitzero"`
	SucceededAt     time.Time `stored:"lubdub_succeeded_at,omitzero"`
	SucceededBefore time.Time `stored:"lubdub_succeeded_before,omitzero"`

	// What the monitor last found, which stands until the tier's heartbeat is no longer VerdictBeat.
	Verdict      string    `stored:"lubdub_verdict,omitzero"`
	VerdictTier  string    `stored:"lubdub_verdict_tier,omitzero"`
	VerdictBeat  time.Time `stored:"lubdub_verdict_beat,omitzero"`
	VerdictAt    time.Time `stored:"lubdub_verdict_at,omitzero"`
	StatusBefore string    `stored:"lubdub_status_before,omitzero"`
	// HungAt is when a hang was found that its sidecar then beat through. It outlasts a verdict on the infra tier.
	HungAt time.Time `stored:"lubdub_hung_at,omitzero"`

	// Skew has, by property, a stamp from the future and when the monitor first saw it.
	Skew map[string]FutureStamp `stored:"lubdub_skew,omitzero"`

	Cooldowns    []Cooldown        `stored:"lubdub_cooldowns,omitzero"`
	Ladders      Rungs             `stored:"lubdub_ladders,omitzero"`
	ModelLadders map[string]Rungs  `stored:"lubdub_model_ladders,omitzero"`
	FailedTasks  []string          `stored:"lubdub_failed_tasks,omitzero"` // since its last success
	Streaks      map[string]Streak `stored:"lubdub_streaks,omitzero"`      // by instance
	CrashedAt    time.Time         `stored:"lubdub_crashed_at,omitzero"`   // since its last success

	// Its turns in a row that ended in errors, and that were aborted as loops.
	FailedTurns activity.Streak `stored:"lubdub_failed_turns,omitzero"`
	LoopedTurns activity.Streak `stored:"lubdub_looped_turns,omitzero"`

	// LatestRun is the last run recorded without an id. A start and its repeat both change it, so only one lands.
	LatestRun string `stored:"lubdub_latest_run,omitzero"`

	// What it has done since it was first seen. Only Count raises these.
	Turns      int64 `stored:"lubdub_turns,omitzero"`
	TurnErrors int64 `stored:"lubdub_turn_errors,omitzero"`
	Tokens     int64 `stored:"lubdub_tokens,omitzero"`
	Crashes    int64 `stored:"lubdub_crashes,omitzero"`
	Restarts   int64 `stored:"lubdub_restarts,omitzero"`

	Brake Brake        `stored:"lubdub_brake,omitzero"`
	Spent spend.Totals `stored:"lubdub_spent,omitzero"`

	LatestTurns    []activity.Ended `stored:"lubdub_latest_turns,omitzero"`    // oldest first
	LatestFailures []Failure        `stored:"lubdub_latest_failures,omitzero"` // the same
	// These are texts that only their readers parse, since every check and claim reads the agent.
	Recent   rollup.Text `stored:"lubdub_recent,omitzero"` // the counts of one hour
	CountLog string      `stored:"lubdub_counts,omitzero"` // those of release 3ff812d, until the next count
	StateLog string      `stored:"lubdub_spells,omitzero"`

	legacy time.Time // an AgentHeartbeat's last_seen
}

func (a *Agent) identity() (driver.Kind, *string) { return driver.Agent, &a.Name }

// FutureStamp is a stamp and the store's time when it was first seen.
type FutureStamp struct {
	Stamp time.Time `json:"stamp"`
	At    time.Time `json:"at"`
}

// The tiers that a verdict can rest on.
const (
	InfraTier      = "infra"
	FunctionalTier = "functional"
)

// Mode returns what an operator last told the agent.
func (a *Agent) Mode() fleet.Mode { return cmp.Or(a.SetMode, fleet.Active) }

// HasBeaten reports whether either heartbeat has ever been written, readably or not.
func (a *Agent) HasBeaten() bool {
	return !a.legacy.IsZero() || a.raw[driver.InfraHeartbeat] != nil || a.raw[driver.LastHeartbeat] != nil
}

// FoundHung reports whether a monitor has found it stuck, and it has neither acted nor restarted since.
func (a *Agent) FoundHung() bool {
	if a.VerdictTier == FunctionalTier {
		return a.VerdictBeat.Equal(a.Functional) && !a.UpSince.After(a.VerdictAt)
	}
	return !a.HungAt.IsZero() && !Latest(a.Functional, a.UpSince).After(a.HungAt)
}

// SaveAgent stores an agent's changes, and registers it if it is new.
func (tx *Tx) SaveAgent(a *Agent, facts ...Field) {
	if !a.Exists() {
		a.Status = cmp.Or(a.Status, "active")
	}
	tx.Save(a, facts...)
}

// AgentsNamed returns an agent for each name: the one that was found, or a new one.
func AgentsNamed(names []string, found []Agent) []Agent {
	position := make(map[string]int, len(found))
	for i := range found {
		position[found[i].Name] = i
	}
	agents := make([]Agent, len(names))
	for i, name := range names {
		if j, ok := position[name]; ok {
			agents[i] = found[j]
		}
		agents[i].Name = name
	}
	return agents
}

// StampFunctional writes the agent's functional heartbeat with the rest of the Tx.
func (tx *Tx) StampFunctional(agent string) {
	if change := tx.change(driver.Agent, agent); !slices.Contains(change.Stamp, driver.LastHeartbeat) {
		change.Stamp = append(change.Stamp, driver.LastHeartbeat)
	}
}

// UnlinkAgent removes an agent's links to tasks that it no longer holds.
func (tx *Tx) UnlinkAgent(agent string) { tx.change(driver.Agent, agent).Unlink = true }

// mergeTwins reads the nodes of one name as one agent, with the newest of each heartbeat.
func mergeTwins(found []driver.Record) []driver.Record {
	first := make(map[string]int, len(found))
	merged := make([]driver.Record, 0, len(found))
	for _, record := range found {
		i, seen := first[record.Key]
		switch {
		case record.Key == "": // no name, so nothing can beat for it
		case !seen:
			first[record.Key] = len(merged)
			merged = append(merged, record)
		default:
			props := maps.Clone(merged[i].Props)
			for name, value := range record.Props {
				heartbeat := name == driver.InfraHeartbeat || name == driver.LastHeartbeat
				if props[name] == nil || heartbeat && isLater(value, props[name]) {
					props[name] = value
				}
			}
			merged[i].Props = props
		}
	}
	return merged
}

// isLater compares stored stamps. An unreadable one is the earliest.
func isLater(a, b any) bool {
	first, _ := driver.ParseStamp(a)
	second, _ := driver.ParseStamp(b)
	return first.After(second)
}

// AgentsForJudging reads the named agents, or with nil all of them, taking an
// older monitor's AgentHeartbeat as an infra heartbeat.
func AgentsForJudging(into *[]Agent, names []string) Part {
	// In this order, a migration that moves the beat to the agent in between cannot hide it.
	selects := []driver.Select{{Kind: driver.LegacyBeat, Keys: names}, {Kind: driver.Agent, Keys: names}}
	return Part{selects, func(found [][]driver.Record) {
		*into = withLegacyBeats(decodeAll[Agent](found[1]), found[0])
	}}
}

func withLegacyBeats(agents []Agent, beats []driver.Record) []Agent {
	if len(beats) == 0 {
		return agents
	}
	position := make(map[string]int, len(agents))
	for i := range agents {
		position[agents[i].Name] = i
	}
	for _, beat := range beats {
		seen, _ := driver.ParseStamp(beat.Props[driver.LastSeen])
		if beat.Key == "" || seen.IsZero() {
			continue
		}
		i, known := position[beat.Key]
		if !known {
			i, position[beat.Key] = len(agents), len(agents)
			agents = append(agents, Agent{Name: beat.Key})
		}
		agents[i].legacy = Latest(agents[i].legacy, seen)
	}
	return agents
}

// InfraBeat returns the latest infra heartbeat, an older monitor's included.
func (a *Agent) InfraBeat() time.Time { return Latest(a.Infra, a.legacy) }
