package webhook

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Format is the form of a message's body.
type Format string

// The formats that code names. The rest are in formats.
const (
	JSON  Format = "json"
	Slack Format = "slack"
)

// format is what one service takes.
type format struct {
	// at matches the host and the path of the service's own URLs.
	at *regexp.Regexp
	// needs names a parameter of the URL that the service wants in the body.
	needs string
	// pages means that each event is an incident: it goes in a request of its own, and has to be worth waking for.
	pages bool
	// write returns the body. It may add to the header.
	write func(a alert, needed string, header http.Header) []byte
}

var formats = map[Format]format{
	JSON:  {write: func(a alert, _ string, _ http.Header) []byte { return encode(a.payload) }},
	Slack: {at: regexp.MustCompile(`^hooks\.slack(-gov)?\.com/|^([^/]+\.)?discord(app)?\.com/api/.*/slack$`), write: slack},
	"discord": {
		at: regexp.MustCompile(`^([^/]+\.)?discord(app)?\.com/api/(v\d+/)?webhooks/[^/]+/[^/]+/?$`), write: discord,
	},
	"teams": {
		at: regexp.MustCompile(`^[^/]+\.(logic\.azure\.(com|us)|powerplatform\.com|webhook\.office\.com)/`), write: teams,
	},
	"googlechat": {at: regexp.MustCompile(`^chat\.googleapis\.com/`), write: googleChat},
	"telegram":   {at: regexp.MustCompile(`^api\.telegram\.org/`), needs: "chat_id", write: telegram},
	"ntfy":       {at: regexp.MustCompile(`^ntfy\.`), write: ntfy},
	"pagerduty": {
		at: regexp.MustCompile(`^events\.(eu\.)?pagerduty\.com/`), needs: "routing_key", pages: true, write: pagerDuty,
	},
}

// Formats lists the formats' names.
func Formats() string { return human.Join(slices.Sorted(maps.Keys(formats))) }

// formatOf returns the format that a URL's service takes.
func formatOf(address *url.URL) Format {
	for name, f := range formats {
		if f.at != nil && f.at.MatchString(strings.ToLower(address.Hostname())+address.Path) {
			return name
		}
	}
	return JSON
}

// checkURL refuses a URL that lacks what the service wants.
func (f format) checkURL(to endpoint) error {
	if f.needs != "" && to.url.Query().Get(f.needs) == "" {
		return errs.Invalidf("%s has no %s, which its service wants", to.name, f.needs).
			WithHint("Add ?%s=… to the URL.", f.needs)
	}
	return nil
}

type object = map[string]any

// noMentions breaks every @, on which some chats act even in plain text.
func noMentions(text string) string { return strings.ReplaceAll(text, "@", "@\u200B") }

func slack(a alert, _ string, _ http.Header) []byte {
	text := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(noMentions(a.text(3000)))
	return encode(object{"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

// fenced is for chats that have no plain text: in a block of code, markup is only text. The link stays outside it.
func fenced(a alert, limit int) string {
	link := limits.Cut(a.Data.URL, limit/2)
	a.Data.URL = ""
	text := strings.NewReplacer("`", "'", "<", "<\u200B").Replace(noMentions(a.text(limit * 3 / 4)))
	const fence = "```"
	return fence + "\n" + limits.Cut(text, limit-len(link)-2*len(fence)-3) + "\n" + fence + "\n" + link
}

func discord(a alert, _ string, _ http.Header) []byte {
	const suppressEmbeds = 1 << 2
	return encode(object{"content": fenced(a, 2000), "allowed_mentions": object{"parse": []string{}}, "flags": suppressEmbeds})
}

func googleChat(a alert, _ string, _ http.Header) []byte {
	return encode(object{"text": fenced(a, 4000)})
}

// teams writes an Adaptive Card. A TextRun, unlike a TextBlock, is not read as Markdown.
func teams(a alert, _ string, _ http.Header) []byte {
	card := object{"type": "AdaptiveCard", "version": "1.2", "msteams": object{"width": "Full"}}
	if a.Data.URL != "" {
		card["actions"], a.Data.URL = []object{{"type": "Action.OpenUrl", "title": "Open", "url": a.Data.URL}}, ""
	}
	var body []object
	for line := range strings.SplitSeq(a.text(3000), "\n") {
		run := object{"type": "TextRun", "text": line}
		if body == nil {
			run["weight"] = "Bolder"
		}
		body = append(body, object{"type": "RichTextBlock", "inlines": []object{run}})
	}
	card["body"] = body
	attachment := object{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
	return encode(object{"type": "message", "attachments": []object{attachment}})
}

func telegram(a alert, chat string, _ http.Header) []byte {
	text := limits.Cut(noMentions(a.text(3000)), 4096)
	return encode(object{"chat_id": chat, "text": text, "link_preview_options": object{"is_disabled": true}})
}

// ntfy takes plain text, which it would turn into a file past 4,096 bytes.
func ntfy(a alert, _ string, header http.Header) []byte {
	priority := "default"
	if a.ranked[0].Change != fleet.Resolved && a.Data.Severity == fleet.Critical {
		priority = "urgent"
	}
	if a.Data.URL != "" {
		header.Set("Click", a.Data.URL)
	}
	title, text, _ := strings.Cut(a.text(4000), "\n")
	header.Set("Title", mime.BEncoding.Encode("UTF-8", title))
	header.Set("Priority", priority)
	header.Set("Content-Type", "text/plain; charset=utf-8")
	return []byte(text)
}

// pagerDuty writes an event of the Events API v2. The key that ties a problem's ends together also tells fleets apart.
func pagerDuty(a alert, key string, _ http.Header) []byte {
	e := a.ranked[0]
	event := object{
		"routing_key": key, "event_action": "resolve",
		"dedup_key": fmt.Sprintf("%.4x/%s", sha256.Sum256([]byte(a.Data.Store)), records.ProblemKey(e.Code, e.Subject)),
	}
	if e.Change == fleet.Resolved {
		return encode(event)
	}
	event["event_action"], event["client"] = "trigger", "lubdub"
	event["payload"] = object{
		"summary": limits.Cut(describe(e), 1024), "source": a.Data.Store, "severity": e.Severity, "timestamp": e.At,
		"component": e.Subject, "class": e.Code, "custom_details": object{"detail": e.Detail, "next": a.Data.Next},
	}
	if a.Data.URL != "" {
		event["client_url"] = a.Data.URL
	}
	return encode(event)
}
