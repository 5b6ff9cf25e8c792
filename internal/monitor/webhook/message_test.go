package webhook

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func secretOf(letter string) string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32)))
}

func TestTheSpecificationsLibraryVerifiesASignature(t *testing.T) {
	for _, format := range []Format{JSON, Slack} {
		s := scene{fleettest.New(t, storetest.SQLite(t).Open(t)), newInbox(t)}
		sender := s.sender(Options{Secret: secretOf("a"), Format: format})
		s.raise("é<b>", fleet.Critical)
		require.NoError(t, sender.Flush(s.Ctx))
		accepted, _ := s.take()
		require.Len(t, accepted, 1)
		got := accepted[0]
		right := fleettest.Must(standardwebhooks.NewWebhook(secretOf("a")))
		assert.NoError(t, right.Verify(got.body, got.header))
		assert.Error(t, right.Verify(append(got.body, ' '), got.header))
		assert.Error(t, fleettest.Must(standardwebhooks.NewWebhook(secretOf("b"))).Verify(got.body, got.header))
	}
}

func TestSlackTextCannotPingLinkOrForgeALine(t *testing.T) {
	event := fleet.Event{
		Code: fleet.CodeTaskExhausted, Severity: fleet.Critical, Change: fleet.Opened, Subject: "<!channel>",
		Detail: "@here _@everyone_ @@bob <@U1> <https://example.com|click> &lt;\nNext: something else",
	}
	events := []fleet.Event{event}
	for range maxEvents - 1 {
		event.Detail = strings.Repeat("x", 9000)
		events = append(events, event)
	}
	var body struct{ Text string }
	require.NoError(t, json.Unmarshal(slack(newMessage("a store", time.Now(), events...).alert(""), "", nil), &body))
	assert.NotRegexp(t, `[<>]|@(here|everyone|bob|U1)`, body.Text)
	assert.Contains(t, body.Text, "&amp;lt;")
	assert.Equal(t, 1, strings.Count(body.Text, "\nNext: "))
	assert.Contains(t, body.Text, "\nNext: lubdub task show '&lt;!channel&gt;'")
	assert.Contains(t, body.Text, "and 194 more")
	assert.Less(t, len(body.Text), 4000)
}

func TestBadOptionsAreRefusedWithoutRepeatingSecrets(t *testing.T) {
	db := storetest.SQLite(t).Open(t)
	for want, o := range map[string]Options{
		"webhook 2 is not":      {URLs: []string{"http://127.0.0.1/a", "hooks.example.com/s3cr3t"}},
		"webhook 1 is not":      {URLs: []string{"http://%zz/s3cr3t"}},
		"LUBDUB_WEBHOOK_SECRET": {Secret: "s3cr3t"},
		"not a webhook format":  {Format: "xml"},
		"the public URL":        {PublicURL: "https://me:s3cr3t@example.com"},
		"the ping address":      {Ping: "s3cr3t"},
		"has no routing_key":    {URLs: []string{"https://events.pagerduty.com/v2/enqueue?key=s3cr3t"}},
		"has no chat_id":        {URLs: []string{"https://api.telegram.org/bots3cr3t/sendMessage"}},
		"not a severity":        {Severity: "warn"},
	} {
		_, err := New(db, o)
		require.ErrorIs(t, err, fleet.ErrInvalid)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cr3t")
	}
}

func TestAFailedCallRepeatsNoPartOfTheURL(t *testing.T) {
	garbled := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = conn.Write([]byte(r.Host + r.RequestURI + "\r\n\r\n"))
	}))
	defer garbled.Close()
	to := fleettest.Must(newEndpoint("webhook 1", strings.Replace(garbled.URL, "//", "//user:s3cr3t@", 1)+secretPath))
	err := to.call(t.Context(), http.MethodPost, http.Header{}, nil)
	require.ErrorContains(t, err, "cannot reach webhook 1")
	assert.NotRegexp(t, `s3cr3t|127\.0`, err.Error())
}

func TestAListIsNotTakenForOneURL(t *testing.T) {
	for _, separator := range []string{",", ";", ", ", " "} {
		_, err := newEndpoint("webhook 1", "http://127.0.0.1/a"+separator+"https://127.0.0.1/s3cr3t")
		require.ErrorContains(t, err, "webhook 1 is a list of URLs", separator)
		assert.NotContains(t, err.Error(), "s3cr3t")
	}
	_, err := newEndpoint("webhook 1", "http://127.0.0.1/a?tags=x,y&click=https://127.0.0.1/")
	assert.NoError(t, err)
}
