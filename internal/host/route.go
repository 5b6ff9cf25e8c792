package host

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/survey"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// choose decides who gets a task, and writes nothing. Package delegation states the rule.
func choose(ctx context.Context, store storeio.Store, task fleet.Task) (agentapi.Decision, error) {
	named, err := maybeMentioned(ctx, store, task)
	if err != nil {
		return agentapi.Decision{}, err
	}
	f, err := survey.Agents(ctx, store, func(s *health.Snapshot) []string { return shortlist(task, named, s) })
	if err != nil {
		return agentapi.Decision{}, err
	}
	return route(task, f, store.Policy().Policy), nil
}

// maybeMentioned lists the agents whose names follow an @ in a task that names none.
func maybeMentioned(ctx context.Context, store storeio.Store, task fleet.Task) (names []string, _ error) {
	pieces := splitAtMentions(task.Description)[1:]
	if task.AssignedTo != "" || len(pieces) == 0 {
		return nil, nil
	}
	var agents []records.Agent
	view, err := store.Read(ctx, records.Some(&agents, driver.Select{Only: []string{"name"}}))
	if err != nil {
		return nil, err
	}
	names = slices.Collect(maps.Keys(view.Policy.Agents))
	for i := range agents {
		names = append(names, agents[i].Name)
	}
	return slices.DeleteFunc(names, func(name string) bool {
		lower := strings.ToLower(name)
		return !slices.ContainsFunc(pieces, func(piece string) bool { return strings.HasPrefix(piece, lower) })
	}), nil
}

// shortlist names every agent that can be the first choice, and all who would stand in for those.
func shortlist(task fleet.Task, named []string, s *health.Snapshot) []string {
	firsts := []string{task.AssignedTo}
	if task.AssignedTo == "" {
		text := wordsOf(task.Description)
		matching := slices.DeleteFunc(s.Policy.WithKeywords(), func(name string) bool {
			return len(keywordsIn(text, name, s.Policy)) == 0
		})
		firsts = slices.Concat(named, matching, []string{policy.MainAgent})
	}
	all := slices.Clone(firsts)
	for _, name := range firsts {
		all = append(all, s.Policy.Agent(name).Standby...)
	}
	for _, role := range s.Roles {
		if slices.Contains(firsts, role.Primary) {
			all = append(all, role.Current().Holder)
		}
	}
	return all
}

func route(task fleet.Task, f *health.Fleet, p *policy.Policy) agentapi.Decision {
	first, reason := firstChoice(task, f.Names(), p)
	decision := agentapi.Decision{Agent: first, Queue: first, Reason: reason, Skipped: []agentapi.Skip{}}
	holder := first
	if m := member(f, first); m != nil && m.Role != nil {
		holder = m.Role.Current().Holder
	}
	tried := map[string]bool{}
	for _, name := range append([]string{first, holder}, p.Agent(first).Standby...) {
		if tried[name] {
			continue
		}
		tried[name] = true
		if why := member(f, name).Unavailable(); why != "" {
			decision.Skipped = append(decision.Skipped, agentapi.Skip{Agent: name, Reason: name + " " + why})
			if m := member(f, name); m != nil && name == holder && m.Brake != "" && m.Agent.Mode() == fleet.Active {
				break // the task waits, since a brake is not to hand a runaway's work on
			}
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

// member returns nil for an agent that is not in the fleet, as one that has retired is not.
func member(f *health.Fleet, name string) *health.Member {
	if m := f.ByName[name]; m != nil && m.InFleet {
		return m
	}
	return nil
}

func firstChoice(task fleet.Task, agents []string, p *policy.Policy) (agent, reason string) {
	if task.AssignedTo != "" {
		return task.AssignedTo, "the request names it"
	}
	if agent = mentioned(task.Description, agents); agent != "" {
		return agent, "the text mentions it"
	}
	text := wordsOf(task.Description)
	var best []string
	for _, candidate := range agents {
		matched := keywordsIn(text, candidate, p)
		if len(matched) > len(best) {
			agent, best = candidate, matched
		}
	}
	if agent != "" {
		return agent, "its keywords match: " + human.Join(best)
	}
	return policy.MainAgent, "it is the default agent"
}

func keywordsIn(words, agent string, p *policy.Policy) []string {
	return slices.DeleteFunc(slices.Clone(p.Agent(agent).Keywords), func(keyword string) bool {
		return !strings.Contains(words, wordsOf(keyword))
	})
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

func splitAtMentions(text string) []string {
	const maxMentions = 100
	return strings.SplitN(strings.ToLower(text), "@", maxMentions+2)
}

// mentioned returns the first agent named as @name. An e-mail address is no mention, and the longest name wins.
func mentioned(text string, agents []string) string {
	pieces := splitAtMentions(text)
	for i := 1; i < len(pieces); i++ {
		if before := pieces[i-1]; strings.TrimRightFunc(before, inWord) != before {
			continue
		}
		found := ""
		for _, agent := range agents {
			rest, ok := strings.CutPrefix(pieces[i], strings.ToLower(agent))
			rest = strings.TrimPrefix(rest, "-")
			if ok && strings.TrimLeftFunc(rest, inWord) == rest && len(agent) > len(found) {
				found = agent
			}
		}
		if found != "" {
			return found
		}
	}
	return ""
}
