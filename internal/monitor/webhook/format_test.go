package webhook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"mime"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestAFormatFollowsFromItsURL(t *testing.T) {
	for address, want := range map[string]Format{
		"https://hooks.slack.com/services/T/B/x":                                                   Slack,
		"https://discord.com/api/webhooks/1/x/slack":                                               Slack,
		"https://discord.com/api/webhooks/1/x?thread_id=2":                                         "discord",
		"https://canary.discordapp.com/api/v10/webhooks/1/x":                                       "discord",
		"https://prod-1.westus.logic.azure.com:443/workflows/x/triggers/manual/paths/invoke?sig=x": "teams",
		"https://default1.2.environment.api.powerplatform.com/powerautomate/x":                     "teams",
		"https://chat.googleapis.com/v1/spaces/x/messages?key=k&token=t":                           "googlechat",
		"https://api.telegram.org/bot1:x/sendMessage?chat_id=1":                                    "telegram",
		"https://NTFY.sh/topic":                                                                    "ntfy",
		"https://ntfy.example.com/topic":                                                           "ntfy",
		"https://events.eu.pagerduty.com/v2/enqueue?routing_key=k":                                 "pagerduty",
		"https://example.com/hooks.slack.com/":                                                     JSON,
		"https://hooks.slack.com.example.com/":                                                     JSON,
	} {
		assert.Equal(t, want, formatOf(fleettest.Must(url.Parse(address))), address)
	}
}

// shown is a stand-in for each chat: it refuses what the service would, and returns what a person would see.
func shown(t *testing.T, format Format, r request) string {
	var body struct {
		Text, Content string
		Chat          string                    `json:"chat_id"`
		ParseMode     string                    `json:"parse_mode"`
		Mentions      *struct{ Parse []string } `json:"allowed_mentions"`
		Attachments   []struct {
			ContentType string
			Content     struct {
				Body    []struct{ Inlines []struct{ Type, Text string } }
				Actions []struct{ URL string }
			}
		}
	}
	if format == "ntfy" {
		require.LessOrEqual(t, len(r.body), 4096)
		require.Equal(t, "urgent", r.header.Get("Priority"))
		return fleettest.Must(new(mime.WordDecoder).DecodeHeader(r.header.Get("Title"))) + "\n" + string(r.body)
	}
	require.NoError(t, json.Unmarshal(r.body, &body))
	switch format {
	case "discord":
		require.LessOrEqual(t, utf8.RuneCountInString(body.Content), 2000)
		require.Equal(t, []string{}, body.Mentions.Parse)
		body.Text = body.Content
		fallthrough
	case "googlechat":
		require.Equal(t, 2, strings.Count(body.Text, "```"), "nothing ends the block early")
		require.NotContains(t, body.Text, "<users/all>")
	case "telegram":
		require.Equal(t, "-100", body.Chat)
		require.Empty(t, body.ParseMode)
	case "teams":
		require.Less(t, len(r.body), 28_000)
		require.Equal(t, "application/vnd.microsoft.card.adaptive", body.Attachments[0].ContentType)
		card := body.Attachments[0].Content
		for _, block := range card.Body {
			require.Equal(t, "TextRun", block.Inlines[0].Type)
			body.Text += block.Inlines[0].Text + "\n"
		}
		return body.Text + card.Actions[0].URL
	}
	require.LessOrEqual(t, utf8.RuneCountInString(body.Text), 4096)
	require.NotContains(t, body.Text, "@everyone")
	return body.Text
}

func TestEachChatShowsWhatHappenedAndWhatIsNext(t *testing.T) {
	const markup = "@everyone <users/all> ``` [x](https://example.com) é\r\nNext: no "
	for _, format := range []Format{Slack, "discord", "teams", "googlechat", "telegram", "ntfy"} {
		for _, count := range []int{1, maxEvents} {
			t.Run(fmt.Sprint(format, count), func(t *testing.T) {
				s := scene{fleettest.Stopped(t), newInbox(t)}
				s.url += "?chat_id=-100"
				events := slices.Repeat([]fleet.Event{{
					Code: fleet.CodeAgentDead, Severity: fleet.Critical, Change: fleet.Opened, Subject: "victimé",
					Detail: "it exited " + strings.Repeat(markup, count),
				}}, count)
				sender := s.sender(Options{Format: format, PublicURL: "https://lubdub.example.com"})
				require.NoError(t, sender.receivers[0].send(s.Ctx, newMessage("a store", time.Now(), events...)))
				accepted, _ := s.take()
				text := shown(t, format, accepted[0])
				assert.Contains(t, text, "[critical] AGENT_DEAD: victimé\n• AGENT_DEAD victimé: it exited")
				assert.Equal(t, 1, strings.Count(text, "\nNext: "))
				assert.Contains(t, text, "\nNext: lubdub status\n")
				assert.Contains(t, text, "https://lubdub.example.com/#/agents/victim%C3%A9")
			})
		}
	}
}

func TestPagerDutyOpensAndResolvesEachProblem(t *testing.T) {
	onFakeTime(t, func(s scene) {
		s.url += "?routing_key=k"
		s.run(s.sender(Options{Format: "pagerduty"}).Run)
		s.raise("a", fleet.Critical)
		s.raise("b", fleet.Warning)
		s.onProblem("none", func(tx *records.Tx, _ *records.Problem) {
			tx.Record(fleet.CodeRestarted, fleet.Warning, "a", fleet.Action, "it is cured, and would never resolve")
		})
		settle()
		s.resolve("a")
		settle()
		accepted, _ := s.take()
		var got []string
		incidents := map[string]int{}
		for _, r := range accepted {
			var event struct {
				Key      string `json:"routing_key"`
				Action   string `json:"event_action"`
				Incident string `json:"dedup_key"`
				Payload  struct{ Summary, Severity string }
			}
			require.NoError(t, json.Unmarshal(r.body, &event))
			incidents[event.Incident] = cmp.Or(incidents[event.Incident], len(incidents)+1)
			got = append(got, fmt.Sprint(event.Key, " ", event.Action, " ", incidents[event.Incident], event.Payload))
		}
		assert.Equal(t, []string{
			"k trigger 1 {CHECK a: trouble critical}", "k trigger 2 {CHECK b: trouble warning}", "k resolve 1 { }",
		}, got)
	})
}
