package webhook

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// message is what one webhook-id stands for.
type message struct {
	ID     string        `json:"id"`
	At     time.Time     `json:"at"`
	Store  string        `json:"store"`
	Events []fleet.Event `json:"events"`
}

func newMessage(store string, at time.Time, events ...fleet.Event) message {
	const maxDetail = 1 << 10
	masker := secret.New(os.Environ())
	for i := range events {
		events[i].Detail = limits.Cut(masker.Mask(events[i].Detail), maxDetail)
	}
	return message{ID: newID(), At: at.UTC(), Store: store, Events: events}
}

func newID() string { return "msg_" + random.ID() }

// payload is the body of the JSON format.
type payload struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      struct {
		Severity fleet.Severity `json:"severity"`
		Summary  string         `json:"summary"`
		Next     string         `json:"next,omitempty"`
		URL      string         `json:"url,omitempty"`
		Store    string         `json:"store"`
		Events   []fleet.Event  `json:"events"`
	} `json:"data"`
}

func ranked(events []fleet.Event) []fleet.Event {
	return slices.SortedStableFunc(slices.Values(events), func(a, b fleet.Event) int { return urgency(b) - urgency(a) })
}

// alert is a message, ready for any format.
type alert struct {
	payload
	ranked []fleet.Event
}

func (m message) alert(site dashboard) alert {
	a := alert{payload{Type: "lubdub.resolved", Timestamp: m.At}, ranked(m.Events)}
	lead := a.ranked[0]
	a.Data.Severity, a.Data.Summary, a.Data.Store, a.Data.Events = lead.Severity, summarize(a.ranked), m.Store, m.Events
	a.Data.URL = site.link(lead)
	if lead.Change != fleet.Resolved {
		a.Type, a.Data.Next = "lubdub.alert", nextCommand(lead)
	}
	return a
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // plain data, which cannot fail
	return text
}

// urgency puts the gravest first, a problem before the actions that it led to, and good news last.
func urgency(e fleet.Event) int {
	if e.Change == fleet.Resolved {
		return 0
	}
	points := 1
	for _, level := range []fleet.Severity{fleet.Warning, fleet.Critical} {
		if e.Severity.AtLeast(level) {
			points += 2
		}
	}
	if e.Change != fleet.Action {
		points++
	}
	return points
}

// summarize writes a line such as "AGENT_DEAD: a, b, c and 3 more; FAILOVER: main".
func summarize(ranked []fleet.Event) string {
	const maxNamed = 3
	var kinds []string
	subjects := map[string][]string{}
	for _, e := range ranked {
		kind := kindOf(e)
		if subjects[kind] == nil {
			kinds = append(kinds, kind)
		}
		if !slices.Contains(subjects[kind], e.Subject) {
			subjects[kind] = append(subjects[kind], e.Subject)
		}
	}
	for i, kind := range kinds {
		all := subjects[kind]
		if kinds[i] += ": " + human.Join(all[:min(len(all), maxNamed)]); len(all) > maxNamed {
			kinds[i] += fmt.Sprintf(" and %d more", len(all)-maxNamed)
		}
	}
	return limits.Cut(human.Line(strings.Join(kinds, "; ")), limits.MaxStep)
}

func kindOf(e fleet.Event) string {
	if e.Change == fleet.Resolved {
		return string(e.Code) + " resolved"
	}
	return string(e.Code)
}

// nextCommand goes by the code and changes nothing. A detail can quote an agent's error, so it is no source of commands.
func nextCommand(e fleet.Event) string {
	switch e.Code {
	case fleet.CodeTaskOrphan, fleet.CodeTaskStuck, fleet.CodeTaskTimeout, fleet.CodeTaskExhausted:
		if strings.HasPrefix(e.Subject, "-") || strings.Contains(e.Subject, "@") { // it would not survive being pasted
			return "lubdub task list"
		}
		return "lubdub task show " + human.Quote(e.Subject)
	case fleet.CodeFleetDegraded, fleet.CodeCooldown:
		return "lubdub cooldown list"
	case fleet.CodeRecordUnreadable, fleet.CodeClockSkew, codeStoreUnavailable:
		return "lubdub doctor"
	case fleet.CodeAlertsFailing:
		return "lubdub alert test"
	case codeAlertRefused:
		return "lubdub events"
	default:
		return "lubdub status"
	}
}

// describe puts an event on one line.
func describe(e fleet.Event) string {
	return human.Line(strings.TrimSuffix(fmt.Sprintf("%s %s: %s", kindOf(e), e.Subject, e.Detail), ": "))
}

// text writes the alert for a person, in about limit bytes. It leaves out the least urgent events, and never the next step.
func (a alert) text(limit int) string {
	const maxEvents, maxLine = 8, 500
	heading, closing := "[resolved] ", ""
	if a.Data.Next != "" {
		heading, closing = "["+string(a.Data.Severity)+"] ", "\nNext: "+human.Line(a.Data.Next)
	}
	if a.Data.URL != "" {
		closing += "\nOpen: " + a.Data.URL
	}
	closing += "\nFleet: " + limits.Cut(human.Line(a.Data.Store), maxLine/2)
	text := heading + limits.Cut(a.Data.Summary, maxLine/2)
	for i, e := range a.ranked {
		line, rest := "\n• "+limits.Cut(describe(e), maxLine), fmt.Sprintf("\n… and %d more: lubdub events", len(a.ranked)-i)
		if i == maxEvents || len(text)+len(line)+len(rest)+len(closing) > limit {
			return text + rest + closing
		}
		text += line
	}
	return text + closing
}
