package activity

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// Room is how many turns an instance stores, unless more than that decide its agents' verdicts.
const Room = 64

// standing is a turn's part in its agent's verdict, worst first.
type standing int

const (
	overdue standing = iota
	looping
	aborted
	warned
	working
	waiting
)

func standingOf(turn Turn, verdict Verdict) standing {
	switch {
	case verdict.Overdue:
		return overdue
	case verdict.Looping:
		return looping
	case turn.Aborted != "":
		return aborted
	case turn.Waits() || turn.Waiting:
		return waiting
	default:
		return working
	}
}

type agentStanding struct {
	agent    string
	standing standing
}

// Summary returns the turns to store, oldest first. Of each agent it has at least one turn of every standing.
func (t *Tracker) Summary(now time.Time, p *policy.Policy) []Turn {
	type ranked struct {
		Turn
		standing standing
	}
	t.lend(now, p)
	all := make([]ranked, 0, len(t.turns))
	for _, turn := range t.turns {
		view, verdict := turn.view(now, p)
		entry := ranked{view, standingOf(view, verdict)}
		if entry.standing > warned && verdict.Warn != "" {
			entry.standing = warned
		}
		// A reader would count the time since the write as more repeating, and could not drop a hook's turn.
		if !verdict.Looping {
			entry.Repeats, entry.RepeatingSince, entry.Repeated = 0, time.Time{}, ""
		}
		if turn.hook && !turn.in(InTool) || turn.proxy && len(turn.calls) == 0 {
			entry.AliveAt = time.Time{}
		}
		entry.Tools = namesOf(turn.tools)
		all = append(all, entry)
	}
	slices.SortFunc(all, func(a, b ranked) int {
		byTime := a.AllowedUntil().Compare(b.AllowedUntil())
		if a.standing == working {
			byTime = -byTime // the one that stays well for longest
		}
		return cmp.Or(cmp.Compare(a.standing, b.standing), byTime, cmp.Compare(a.Serial, b.Serial))
	})

	var kept, spare []Turn
	shown := map[agentStanding]bool{}
	for _, entry := range all {
		if key := (agentStanding{entry.Agent, entry.standing}); shown[key] {
			spare = append(spare, entry.Turn)
		} else {
			kept, shown[key] = append(kept, entry.Turn), true
		}
	}
	kept = append(kept, spare[:min(len(spare), max(Room-len(kept), 0))]...)
	slices.SortFunc(kept, func(a, b Turn) int { return cmp.Compare(a.Serial, b.Serial) })
	return kept
}

// Omitted returns, by agent, the marks of the open turns that a summary has no room for.
func (t *Tracker) Omitted(summary []Turn) map[string][]uint32 {
	if len(summary) == len(t.turns) {
		return nil
	}
	shown, omitted := map[int64]bool{}, map[string][]uint32{}
	for _, turn := range summary {
		shown[turn.Serial] = true
	}
	for _, turn := range t.inOrder() {
		if !shown[turn.serial] {
			omitted[turn.agent] = append(omitted[turn.agent], Mark(turn.id))
		}
	}
	return omitted
}

// Mark stands for a turn's id in little room.
func Mark(id string) uint32 { return crc32.ChecksumIEEE([]byte(id)) }

// JudgedAlike reports whether a reader of either list would find the same trouble at that time.
func JudgedAlike(a, b []Turn, at time.Time, p *policy.Policy) bool {
	return maps.Equal(troubleIn(a, at, p), troubleIn(b, at, p))
}

type trouble struct {
	agentStanding
	serial int64 // 0 for the well turns of an agent that also has others
	warned bool
}

func troubleIn(turns []Turn, at time.Time, p *policy.Policy) map[trouble]bool {
	found, troubled := map[trouble]bool{}, map[string]bool{}
	for _, turn := range turns {
		verdict := turn.Judge(At(at), p, p.Agent(turn.Agent))
		next := trouble{agentStanding: agentStanding{turn.Agent, standingOf(turn, verdict)}, warned: verdict.Warn != ""}
		if next.standing < working || next.warned {
			next.serial, troubled[turn.Agent] = turn.Serial, true
		}
		found[next] = true
	}
	maps.DeleteFunc(found, func(t trouble, _ bool) bool { return !troubled[t.agent] })
	return found
}
