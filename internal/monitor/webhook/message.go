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

func (m message) body(format Format, site dashboard) []byte {
	ranked := ranked(m.Events)
	lead := ranked[0]
	p := payload{Type: "lubdub.resolved", Timestamp: m.At}
	p.Data.Severity, p.Data.Summary, p.Data.Store, p.Data.Events = lead.Severity, summarize(ranked), m.Store, m.Events
	p.Data.URL = site.link(lead)
	if lead.Change != fleet.Resolved {
		p.Type, p.Data.Next = "lubdub.alert", nextCommand(lead)
	}
	if format == Slack {
		return encode(map[string]any{"text": slackText(p, ranked), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
	}
	return encode(p)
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

// nextCommand goes by the code and only ever reads. A detail can quote an agent's error, so it is no source of commands.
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
	case codeAlertRefused:
		return "lubdub events"
	default:
		return "lubdub status"
	}
}

// slackEscapes also breaks every @, because some chat servers that take Slack's form act on a bare @channel.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200B")

func slackText(p payload, ranked []fleet.Event) string {
	const maxLines, maxLine = 8, 300
	heading := "[resolved] "
	if p.Data.Next != "" {
		heading = "[" + string(p.Data.Severity) + "] "
	}
	lines := []string{heading + p.Data.Summary}
	for _, e := range ranked[:min(len(ranked), maxLines)] {
		line := strings.TrimSuffix(fmt.Sprintf("• %s %s: %s", kindOf(e), e.Subject, e.Detail), ": ")
		lines = append(lines, limits.Cut(human.Line(line), maxLine))
	}
	if len(ranked) > maxLines {
		lines = append(lines, fmt.Sprintf("… and %d more: lubdub events", len(ranked)-maxLines))
	}
	if p.Data.Next != "" {
		lines = append(lines, "Next: "+human.Line(p.Data.Next))
	}
	if p.Data.URL != "" {
		lines = append(lines, "Open: "+p.Data.URL)
	}
	return slackEscapes.Replace(strings.Join(append(lines, "Fleet: "+human.Line(p.Data.Store)), "\n"))
}
