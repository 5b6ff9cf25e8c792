package sim

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Story is a script of faults and expectations. testdata/README.md has the language.
type Story struct {
	// Pace is the longest time between polls, and between passes, that the story allows for.
	Pace time.Duration

	policy map[string]string
	agents map[string]map[string]string
	steps  []step
}

type step struct {
	at    time.Duration
	line  int
	words []string
}

// ParseStory reads a script. What it asks of the world is checked when it is played.
func ParseStory(text string) (*Story, error) {
	s := &Story{Pace: 10 * time.Second, policy: map[string]string{}, agents: map[string]map[string]string{}}
	var now time.Duration
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		words := &sentence{rest: strings.Fields(line)}
		if words.accept("at") {
			if at := words.duration(); at >= now {
				now = at
			} else {
				words.refuse("%s is in the past", at)
			}
		}
		s.parse(words, i+1, now)
		if words.err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, words.err)
		}
	}
	slices.SortStableFunc(s.steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return s, nil
}

func (s *Story) parse(words *sentence, line int, now time.Duration) {
	switch {
	case words.done():
	case words.accept("pace"):
		s.Pace = words.duration()
	case words.accept("policy"):
		key := words.next()
		s.policy[key] = words.remainder()
	case words.accept("agent"):
		name, key := words.next(), words.next()
		if s.agents[name] == nil {
			s.agents[name] = map[string]string{}
		}
		s.agents[name][key] = words.remainder()
	case words.accept("every"):
		period := words.duration()
		words.expect("until")
		end, command := words.duration(), words.remainder()
		for n := 1; period > 0 && now < end; n, now = n+1, now+period {
			s.add(strings.ReplaceAll(command, "$", strconv.Itoa(n)), line, now)
		}
	default:
		s.add(words.remainder(), line, now)
	}
}

var numberRange = regexp.MustCompile(`\{(\d+)\.\.(\d+)\}`)

// add schedules a command, once for each number of a range such as {1..8}.
func (s *Story) add(command string, line int, at time.Duration) {
	found := numberRange.FindStringSubmatch(command)
	if found == nil {
		s.steps = append(s.steps, step{at, line, strings.Fields(command)})
		return
	}
	first, _ := strconv.Atoi(found[1])
	last, _ := strconv.Atoi(found[2])
	for n := first; n <= last; n++ {
		s.add(strings.ReplaceAll(command, found[0], strconv.Itoa(n)), line, at)
	}
}

// Forget drops a key of the fleet file, from the policy or from every agent, and reports whether it was set.
func (s *Story) Forget(key string, ofAgents bool) (found bool) {
	sections := []map[string]string{s.policy}
	if ofAgents {
		sections = slices.Collect(maps.Values(s.agents))
	}
	for _, section := range sections {
		found = found || section[key] != ""
		delete(section, key)
	}
	return found
}

func (s *Story) fleetFile() string {
	mapping := func(section map[string]string) string {
		var pairs []string
		for _, key := range slices.Sorted(maps.Keys(section)) {
			pairs = append(pairs, key+": "+section[key])
		}
		return "{" + strings.Join(pairs, ", ") + "}"
	}
	agents := map[string]string{}
	for name, settings := range s.agents {
		agents[name] = mapping(settings)
	}
	return "policy: " + mapping(s.policy) + "\nagents: " + mapping(agents)
}

// Play runs the story on an empty store, with one monitor named "monitor".
func (s *Story) Play(t *testing.T, store driver.Store, pace time.Duration) Result {
	t.Helper()
	return simulate(t, setting{store: store, fleetFile: s.fleetFile(), pace: pace, latency: time.Millisecond}, func(w *world) {
		w.start(program{name: "monitor", kind: monitor})
		for _, step := range s.steps {
			time.Sleep(w.began.Add(step.at).Sub(w.now()))
			w.perform(step.line, step.words)
		}
	})
}

// sentence hands out the words of a line, and keeps the first mistake.
type sentence struct {
	rest []string
	err  error
}

func (s *sentence) done() bool { return len(s.rest) == 0 || s.err != nil }

func (s *sentence) refuse(format string, args ...any) {
	s.err = cmp.Or(s.err, fmt.Errorf(format, args...))
}

func (s *sentence) next() (word string) {
	if s.done() {
		s.refuse("a word is missing")
		return ""
	}
	word, s.rest = s.rest[0], s.rest[1:]
	return word
}

func (s *sentence) accept(word string) bool {
	return !s.done() && s.rest[0] == word && s.next() == word
}

func (s *sentence) expect(word string) {
	if !s.accept(word) {
		s.refuse("%q is missing", word)
	}
}

func (s *sentence) remainder() string {
	text := strings.Join(s.rest, " ")
	s.rest = nil
	return text
}

func (s *sentence) duration() time.Duration {
	d, err := time.ParseDuration(s.next())
	s.err = cmp.Or(s.err, err)
	return d
}

func (s *sentence) number() int {
	n, err := strconv.Atoi(s.next())
	s.err = cmp.Or(s.err, err)
	return n
}
