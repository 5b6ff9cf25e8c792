package proxy

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// fakeHost records reports. As a real one does, it lists an abort until its turn ends, and gives a nudge once.
type fakeHost struct {
	mu      sync.Mutex
	reports []activity.Report
	aborts  []activity.Abort
	nudges  []activity.Nudge
	judge   func(activity.Report) // runs with the lock held
	err     error
}

func (h *fakeHost) Report(_ context.Context, batch activity.Batch) (activity.Reply, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.err != nil {
		return activity.Reply{}, h.err
	}
	for _, r := range batch.Reports {
		if err := r.Check(); err != nil {
			panic(err)
		}
		if h.reports = append(h.reports, r); h.judge != nil {
			h.judge(r)
		}
		if r.Event == activity.EventEnd {
			h.aborts = slices.DeleteFunc(h.aborts, func(a activity.Abort) bool { return a.Turn == r.Turn })
		}
	}
	reply := activity.Reply{Abort: slices.Clone(h.aborts), Nudge: h.nudges}
	h.nudges = nil
	return reply, nil
}

func (h *fakeHost) with(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

func (h *fakeHost) abort(r activity.Report, why string) {
	h.aborts = append(h.aborts, activity.Abort{Agent: r.Agent, Turn: r.Turn, Reason: why})
}

// on calls do at the nth report of an event.
func (h *fakeHost) on(event activity.Event, nth int, do func(activity.Report)) {
	h.with(func() {
		h.judge = func(r activity.Report) {
			if r.Event == event {
				if nth--; nth == 0 {
					do(r)
				}
			}
		}
	})
}

func (h *fakeHost) all() []activity.Report {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.reports)
}

// told has a line for each report but output, which begins with its turn's number.
func (h *fakeHost) told() (lines []string) {
	for _, r := range h.all() {
		if r.Event == activity.EventOutput {
			continue
		}
		_, number, _ := strings.Cut(r.Turn, "-")
		words := []string{number, string(r.Event), r.Tool, string(r.Arguments), r.Outcome, r.Reason}
		if r.Text != nil {
			words = append(words, fmt.Sprintf("%q", *r.Text))
		}
		lines = append(lines, strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " "))
	}
	return lines
}

func (h *fakeHost) said() (text string) {
	for _, r := range h.all() {
		if r.Event == activity.EventOutput && r.Text != nil {
			text += *r.Text
		}
	}
	return text
}

func (h *fakeHost) usage() (each []fleet.Usage) {
	for _, r := range h.all() {
		if r.Usage != (fleet.Usage{}) {
			each = append(each, r.Usage)
		}
	}
	return each
}

// rig is a proxy between a test and a vendor that gives the replies that the test has queued.
type rig struct {
	*Proxy
	t      *testing.T
	host   *fakeHost
	vendor *httptest.Server
	log    programtest.Buffer

	mu      sync.Mutex
	replies []http.HandlerFunc
	got     []received
}

type received struct {
	*http.Request
	body string
}

func newRig(t *testing.T, options ...func(*Options)) *rig {
	r := &rig{t: t, host: &fakeHost{}}
	r.vendor = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.mu.Lock()
		r.got = append(r.got, received{request, string(body)})
		reply := whole(`{}`)
		if len(r.replies) > 0 {
			reply, r.replies = r.replies[0], r.replies[1:]
		}
		r.mu.Unlock()
		reply(w, request)
	}))
	t.Cleanup(r.vendor.Close)
	o := Options{Host: r.host, Agent: "a", Log: slog.New(slog.NewTextHandler(&r.log, nil)), Upstreams: upstreams(t,
		"OPENAI_BASE_URL="+r.vendor.URL+"/v1", "ANTHROPIC_BASE_URL="+r.vendor.URL, "GOOGLE_GEMINI_BASE_URL="+r.vendor.URL)}
	for _, option := range options {
		option(&o)
	}
	var err error
	r.Proxy, err = Start(o)
	require.NoError(t, err)
	t.Cleanup(func() {
		r.Close(false)
		assert.NotContains(t, r.log.String(), "bug in lubdub")
	})
	return r
}

func upstreams(t *testing.T, env ...string) *Upstreams {
	found, err := FindUpstreams(nil, env, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return found
}

func (r *rig) queue(replies ...http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.replies = append(r.replies, replies...)
}

func (r *rig) received() []received {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.got)
}

func (r *rig) lastBody() string { return r.received()[len(r.received())-1].body }

// The paths of the four APIs, after the agent's name.
const (
	chatPath      = "/openai/chat/completions"
	responsesPath = "/openai/responses"
	messagesPath  = "/anthropic/v1/messages"
	geminiPath    = "/gemini/v1beta/models/m:generateContent"
)

var client = &http.Client{
	Transport:     &http.Transport{DisableCompression: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (r *rig) open(ctx context.Context, path string, body io.Reader, header ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.root+"/a"+path, body)
	require.NoError(r.t, err)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	return client.Do(request)
}

type answer struct {
	status int
	header http.Header
	body   string
	broken bool
}

// post queues the vendor's replies, and makes a request.
func (r *rig) post(path, body string, replies ...http.HandlerFunc) answer {
	r.queue(replies...)
	return r.read(r.open(r.t.Context(), path, strings.NewReader(body)))
}

func (r *rig) read(response *http.Response, err error) answer {
	require.NoError(r.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text), err != nil}
}

func (r *rig) await(what string, holds func() bool) {
	r.t.Helper()
	require.Eventually(r.t, holds, 20*time.Second, 2*time.Millisecond, what)
}

func (r *rig) awaitTold(line string) {
	r.t.Helper()
	r.await(line, func() bool { return slices.Contains(r.host.told(), line) })
}

func whole(body string) http.HandlerFunc { return failing(http.StatusOK, body) }

func failing(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func events(data ...string) (text string) {
	for _, one := range data {
		text += "data: " + one + "\n\n"
	}
	return text
}

// streamed sends each piece by itself.
func streamed(pieces ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		for _, piece := range pieces {
			_, _ = io.WriteString(w, piece)
			w.(http.Flusher).Flush()
		}
	}
}

// hanging sends some pieces of a stream, or no reply at all, and then waits to be cut.
func hanging(pieces ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if len(pieces) > 0 {
			streamed(pieces...)(w, r)
		}
		<-r.Context().Done()
	}
}

// These make requests and replies of Chat Completions.

func chatOf(messages ...string) string {
	return `{"model":"m","messages":[` + strings.Join(messages, ",") + `]}`
}
func user(text string) string { return `{"role":"user","content":"` + text + `"}` }

func calls(id, tool string) string {
	return `{"role":"assistant","tool_calls":[{"id":"` + id + `","function":{"name":"` + tool + `","arguments":"{}"}}]}`
}

func answers(id, text string) string {
	return `{"role":"tool","tool_call_id":"` + id + `","content":"` + text + `"}`
}

func replying(message string) http.HandlerFunc {
	return whole(`{"choices":[{"message":` + message + `}],"usage":{"prompt_tokens":10,"completion_tokens":2}}`)
}

const done = `{"role":"assistant","content":"done"}`
