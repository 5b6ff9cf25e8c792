package activity

import (
	"fmt"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// maxNudges is how many a turn gets.
const maxNudges = 2

const (
	nudgeOpening = "A note from lubdub, which watches this agent: you have "
	nudgeAdvice  = ". Unless that is on purpose, try another way."
)

// Why says for people what the model is told.
func (n Nudge) Why() string {
	return "it has " + strings.TrimSuffix(strings.TrimPrefix(n.Text, nudgeOpening), nudgeAdvice)
}

// nudge tells a turn's model what it has repeated, if little of late was new.
func (t *Tracker) nudge(turn *openTurn, settings policy.Agent) {
	if turn.repeated.score < settings.LoopNudge || turn.nudges == maxNudges || turn.aborted != "" {
		return
	}
	dull := turn.repeated.dull
	turn.nudges, turn.repeated.score, turn.repeated.dull = turn.nudges+1, 0, stretch{}
	// A tool's name reaches the model in lubdub's voice, so it must not be able to say anything.
	what := fmt.Sprintf("repeated earlier calls of %s %s in %s%s", nameTools(dull.tools, plainName),
		human.Count(dull.count, "time"), human.Rough(max(dull.lasted(), time.Second)), spending(turn.used))
	nudge, news := Nudge{Agent: turn.agent, Turn: turn.id, Text: nudgeOpening + what + nudgeAdvice}, t.newsOf(turn.agent)
	t.nudges, news.Nudges = append(t.nudges, nudge), appendLatest(news.Nudges, maxNews, nudge)
}

func plainName(name string) string {
	const longest = 64
	plain := leading(name, func(c byte) bool { return isAlnum(c) || strings.IndexByte("_-.:/", c) >= 0 })
	return name[:min(plain, longest)]
}

func shortName(name string) string {
	const longest = 64
	return limits.Cut(name, longest)
}

// namesOf is "" for no tools.
func namesOf(tools []string) string {
	if len(tools) == 0 {
		return ""
	}
	return nameTools(tools, shortName)
}

// nameTools lists the names that withTools has kept, as "a, b and c".
func nameTools(tools []string, show func(string) string) string {
	var names []string
	for i, tool := range tools {
		if i == maxNamed {
			names = append(names, "others")
		} else if name := show(tool); name != "" {
			names = append(names, name)
		}
	}
	switch last := len(names) - 1; last {
	case -1:
		return "a tool"
	case 0:
		return names[0]
	default:
		return human.Join(names[:last]) + " and " + names[last]
	}
}

// spending ends a sentence about a turn with what it has used, if that is known.
func spending(used fleet.Usage) string {
	switch {
	case used.CostUSD > 0:
		return fmt.Sprintf(", and used %s (%s) in all", spend.Tokens(used.Tokens()), spend.Dollars(used.CostUSD))
	case used.Tokens() > 0:
		return fmt.Sprintf(", and used %s in all", spend.Tokens(used.Tokens()))
	default:
		return ""
	}
}
