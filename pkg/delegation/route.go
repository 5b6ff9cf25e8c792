package delegation

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/policy"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Decision says who gets a task, and why.
type Decision struct {
	Agent string `json:"agent"`
	// Available is false if nobody could take it now, so that it waits for the first choice.
	Available bool   `json:"available"`
	Reason    string `json:"reason"`
	Skipped   []Skip `json:"skipped"`
	// Queue is the agent in whose queue it waits: the first choice, whose queue goes with its role.
	// A standby that does not hold the role yet gets it in its own, until a monitor finds the role served again.
	Queue string `json:"queue"`
	// Task is the queued task. It is nil from Route.
	Task *fleet.Task `json:"task"`
	// Created is false if a task with that id was there already. Task is then that one, whatever its text.
	Created bool `json:"created"`
}

// Skip is an agent that was passed over.
type Skip struct {
	Agent  string `json:"agent"`
	Reason string `json:"reason"`
}

// Route chooses an agent, and writes nothing. The first choice is the agent
// that the request names, else the first that its text @mentions, else the one
// with the most keywords in it, else "main". If that one is not available, the
// holder of its role is tried, and then its standbys in order.
func Route(ctx context.Context, db *fleet.DB, request Request) (Decision, error) {
	task, err := request.task()
	if err != nil {
		return Decision{}, err
	}
	report, err := failover.Check(ctx, db, failover.CheckOptions{})
	if err != nil && len(report.Agents) == 0 && !errors.Is(err, failover.ErrNoAgents) {
		return Decision{}, err
	}
	return route(task, report.Agents, records.From(db).Policy().Policy), nil
}

func route(task fleet.Task, agents []failover.AgentReport, p *policy.Policy) Decision {
	first, reason := firstChoice(task, agents, p)
	decision := Decision{Agent: first, Queue: first, Reason: reason, Skipped: []Skip{}}
	holder := reportOn(first, agents).ServedBy
	tried := map[string]bool{}
	for _, name := range append([]string{first, holder}, p.Agent(first).Standby...) {
		if tried[name] {
			continue
		}
		tried[name] = true
		if why := reportOn(name, agents).Unavailable; why != "" {
			decision.Skipped = append(decision.Skipped, Skip{name, name + " " + why})
			continue
		}
		decision.Agent, decision.Available = name, true
		if name != first {
			decision.Reason = fmt.Sprintf("it stands by for %s, the first choice: %s", first, reason)
		}
		if name != first && name != holder {
			decision.Queue = name
		}
		break
	}
	return decision
}

func reportOn(name string, agents []failover.AgentReport) failover.AgentReport {
	if i := slices.IndexFunc(agents, func(a failover.AgentReport) bool { return a.Name == name }); i >= 0 {
		return agents[i]
	}
	return failover.AgentReport{Name: name, ServedBy: name, Unavailable: "is not in the fleet"}
}

func firstChoice(task fleet.Task, agents []failover.AgentReport, p *policy.Policy) (agent, reason string) {
	if task.AssignedTo != "" {
		return task.AssignedTo, "the request names it"
	}
	if agent = mentioned(task.Description, agents); agent != "" {
		return agent, "the text mentions it"
	}
	text := wordsOf(task.Description)
	var best []string
	for _, candidate := range agents {
		matched := slices.DeleteFunc(slices.Clone(p.Agent(candidate.Name).Keywords), func(keyword string) bool {
			return !strings.Contains(text, wordsOf(keyword))
		})
		if len(matched) > len(best) {
			agent, best = candidate.Name, matched
		}
	}
	if agent != "" {
		return agent, "its keywords match: " + human.Join(best)
	}
	return policy.MainAgent, "it is the default agent"
}

// word keeps the ends of "c++" and "c#", but not the start of a "#tag".
var word = regexp.MustCompile(`[\pL\p{Nd}\pM_]+(?:[+#]+\B)?`)

// wordsOf folds text to lowercase words with a space on each side, so that only whole words and phrases match.
func wordsOf(text string) string {
	return " " + strings.Join(word.FindAllString(strings.ToLower(text), -1), " ") + " "
}

func inWord(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '_'
}

// mentioned returns the first agent named as @name. An e-mail address is no mention, and the longest name wins.
func mentioned(text string, agents []failover.AgentReport) string {
	const maxMentions = 100
	pieces := strings.SplitN(strings.ToLower(text), "@", maxMentions+2)
	for i := 1; i < len(pieces); i++ {
		if before := pieces[i-1]; strings.TrimRightFunc(before, inWord) != before {
			continue
		}
		found := ""
		for _, agent := range agents {
			rest, ok := strings.CutPrefix(pieces[i], strings.ToLower(agent.Name))
			rest = strings.TrimPrefix(rest, "-")
			if ok && strings.TrimLeftFunc(rest, inWord) == rest && len(agent.Name) > len(found) {
				found = agent.Name
			}
		}
		if found != "" {
			return found
		}
	}
	return ""
}
