package lubdub_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
)

const signingSecret = "whsec_YWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWE="

// outside stands for the services that a monitor calls: /hook/…, /ping, and /hung, which never answers.
type outside struct {
	url   string
	down  atomic.Bool
	pings atomic.Int64

	mu     sync.Mutex
	bodies []string // of the messages whose signatures hold
}

func newOutside(t *testing.T) *outside {
	verifier, err := standardwebhooks.NewWebhook(signingSecret)
	require.NoError(t, err)
	o := &outside{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); {
		case r.URL.Path == "/hung":
			<-r.Context().Done()
		case r.URL.Path == "/ping":
			o.pings.Add(1)
		case o.down.Load() || verifier.Verify(body, r.Header) != nil:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			o.mu.Lock()
			defer o.mu.Unlock()
			o.bodies = append(o.bodies, string(body))
		}
	}))
	t.Cleanup(server.Close)
	o.url = server.URL
	return o
}

func (o *outside) messages() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.bodies)
}

func (o *outside) shell(t *testing.T) *programtest.Shell {
	return programtest.New(t, storetest.SQLite(t).Env()...).With("LUBDUB_WEBHOOK_SECRET="+signingSecret,
		"LUBDUB_PING="+o.url+"/ping")
}

func awaitURL(p *programtest.Process) string {
	p.Await("http://127.0.0.1:")
	return regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(p.Stdout() + p.Stderr())
}

// ask makes a request with headers, as names and values in turn.
func ask(t *testing.T, method, url, body string, headers ...string) (status int, reply string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

func TestAMonitorServesAlertsAndPings(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	shell := o.shell(t)
	monitor := shell.With("LUBDUB_TOKEN=writer", "LUBDUB_READ_TOKEN=reader").Start("lubdub", "monitor", "--listen", "127.0.0.1:0",
		"--webhook", o.url+"/hung", "--webhook", o.url+"/hook/s3cr3t", "--webhook-severity", "critical")
	url := awaitURL(monitor)
	post := func(path, body string) {
		status, reply := ask(t, http.MethodPost, url+"/api/v1/"+path, body, "Authorization", "Bearer writer")
		require.Less(t, status, 300, reply)
	}
	heard := func(text string) {
		arrived := func() bool { return strings.Contains(strings.Join(o.messages(), ""), text) }
		programtest.Until(t, "a message with "+text, arrived)
	}
	check := func(token string) int {
		return shell.With("LUBDUB_TOKEN="+token).Run("failover-check", "--url", url, "--tier", "infra").Status
	}

	post("instances/one/beat", `{"agents":["far"]}`)
	assert.Equal(t, 0, check("reader"))
	assert.Equal(t, 3, check("wrong"))
	post("instances/one/exit", "")
	heard(`"summary":"AGENT_DEAD: far"`)
	assert.Equal(t, 2, check("reader"))
	post("instances/two/beat", `{"agents":["far"]}`)
	heard(`"summary":"AGENT_DEAD resolved: far"`)

	programtest.Until(t, "a ping", func() bool { return o.pings.Load() > 0 })
	status, _ := ask(t, http.MethodGet, url+"/healthz", "")
	assert.Equal(t, http.StatusOK, status)
	_, page := ask(t, http.MethodGet, url+"/metrics", "", "Authorization", "Bearer reader")
	assert.Regexp(t, `lubdub_webhook_deliveries_total{result="ok"} [1-9]`, page)

	monitor.Signal(syscall.SIGTERM)
	result := monitor.Wait()
	assert.Zero(t, result.Status, result.Stderr)
	assert.NotRegexp(t, `s3cr3t|writer|reader|whsec`, result.Stderr)
}

func TestOnePassFlushesItsAlerts(t *testing.T) {
	t.Parallel()
	o := newOutside(t)
	shell := o.shell(t).With("LUBDUB_WEBHOOK=" + o.url + "/hook/s3cr3t")
	once := []string{"lubdub", "monitor", "--once", "--webhook-format", "slack", "--check", "disk=exit 2"}

	shell.OK(append(once, "--dry-run")...)
	assert.Empty(t, o.messages())
	assert.Zero(t, o.pings.Load())

	o.down.Store(true)
	result := shell.Run(once...)
	assert.Equal(t, 1, result.Status)
	assert.Contains(t, result.Stdout, "disk")
	assert.Contains(t, result.Stderr, "webhook 1 answered HTTP 503")
	assert.NotContains(t, result.Stderr, "s3cr3t")

	o.down.Store(false)
	shell.OK(once...)
	shell.OK(once...)
	require.Len(t, o.messages(), 1)
	assert.Contains(t, o.messages()[0], `"text":"[critical] CHECK: disk\n`)
	assert.EqualValues(t, 3, o.pings.Load())
}

func TestAMonitorRefusesUnsafeSettingsBeforeItStarts(t *testing.T) {
	t.Parallel()
	store := storetest.SQLite(t)
	shell := programtest.New(t, store.Env()...)
	for _, c := range []struct{ env, flags, mentions string }{
		{"LUBDUB_TOKEN=", "--listen :0", "Set LUBDUB_TOKEN"},
		{"LUBDUB_READ_TOKEN=s3cr3t", "--listen 0", "without LUBDUB_TOKEN"},
		{"LUBDUB_TOKEN=", "--listen 0 --once", "keeps running"},
		{"LUBDUB_WEBHOOK=s3cr3t", "--once", "webhook 1"},
		{"LUBDUB_PING=s3cr3t", "--once", "ping"},
		{"LUBDUB_TOKEN=", "--webhook-severity loud", "not a severity"},
	} {
		result := shell.With(c.env).Run(strings.Fields("lubdub monitor " + c.flags)...)
		assert.Equal(t, 2, result.Status, c)
		assert.Contains(t, result.Stderr, c.mentions)
		assert.NotContains(t, result.Stderr, "s3cr3t")
	}
	assert.NoFileExists(t, store.Path)
}

func TestTheDemoServesItsFleet(t *testing.T) {
	t.Parallel()
	demo := programtest.New(t).Start("lubdub", "demo", "--listen", "0", "--allow-host", "demo.test")
	url := awaitURL(demo)
	status, reply := ask(t, http.MethodGet, url+"/api/v1/overview", "", "Host", "demo.test")
	assert.Equal(t, http.StatusOK, status)
	assert.Contains(t, reply, `"name":"writer"`)
	status, _ = ask(t, http.MethodGet, url+"/", "", "Host", "other.test")
	assert.Equal(t, http.StatusForbidden, status)

	demo.Signal(syscall.SIGINT)
	assert.Contains(t, demo.Wait().Stderr, "has cleaned up")
}
