// Package fakemodel is a model vendor for tests, on loopback. It speaks OpenAI's
// Chat Completions and Responses, Anthropic's Messages and Gemini's API, streamed or not.
//
// A prompt says what the model is to do, by containing a [Script]:
//
//	model := fakemodel.Start(t)
//	prompt := "Tidy up. " + fakemodel.Script{Command: "sleep 600"}.String()
//
// The last script in a request counts. With none, the model gives [Answer].
package fakemodel

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Server is a running fake vendor.
type Server struct {
	URL string // without a path; OpenAI's clients want URL + "/v1"

	mu    sync.Mutex
	calls []Call
	cues  []string // pairs of a phrase and the same with its script
}

// Call is one request for a reply.
type Call struct {
	Model string
	Body  string
}

// Start starts a Server that lasts until t ends.
func Start(t testing.TB) *Server {
	s := &Server{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.NotPanics(t, func() { s.ServeHTTP(w, r) }) // the server would only log it, and the client try again
	}))
	t.Cleanup(func() {
		server.CloseClientConnections() // ends the calls that hang
		server.Close()
	})
	s.URL = server.URL
	return s
}

// On makes a phrase stand for a script, for a prompt that has to be plain words.
func (s *Server) On(phrase string, script Script) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cues = append(s.cues, phrase, phrase+" "+script.String()+" ")
}

func (s *Server) withCues(body []byte) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.NewReplacer(s.cues...).Replace(string(body))
}

// Calls returns the requests so far whose body contains text.
func (s *Server) Calls(text string) []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(call Call) bool { return !strings.Contains(call.Body, text) })
}

// request is what the APIs have in common.
type request struct {
	Model  string `json:"model"`
	Stream bool   `json:"stream"`
	Tools  []tool `json:"tools"`

	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
}

// reply is what the model says: a text, or a call of a tool.
type reply struct {
	id, model       string
	text            string
	tool, arguments string
	namespace       string // of the tool
	cached          int
	withUsage       bool // a stream of Chat names it only when asked
}

// api is one vendor's wire format.
type api interface {
	whole(reply) object
	events(reply) []object
	refusal(Script, http.Header) (status int, body object)
}

type object = map[string]any

var apis = map[string]api{"/v1/chat/completions": chat{}, "/v1/responses": responses{}, "/v1/messages": messages{}}

// ServeHTTP answers one request as its script says.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	format, known := apis[r.URL.Path]
	var asked request
	if found := geminiPath.FindStringSubmatch(r.URL.Path); found != nil {
		format, asked.Model, asked.Stream = gemini{}, found[1], found[2] != ""
	} else if !known {
		http.NotFound(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal(body, &asked)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}

	call := Call{asked.Model, s.withCues(body)}
	script, rest := lastScript(call.Body)
	earlier := s.record(call, script)
	if !script.appliesTo(asked.Model, earlier) {
		script = Script{Answer: script.Answer, Cached: script.Cached}
	}
	if !script.hold(r.Context()) {
		return
	}

	switch {
	case script.Hang:
		<-r.Context().Done()
	case script.Refuse != "":
		status, refusal := format.refusal(script, w.Header())
		writeJSON(w, status, refusal)
	case asked.Stream && script.StreamUntil != "" && !script.SubAgent:
		script.drip(r.Context(), w, format.events(script.reply(asked, rest)))
	case asked.Stream:
		writeEvents(w, format.events(script.reply(asked, rest)))
	default:
		writeJSON(w, http.StatusOK, format.whole(script.reply(asked, rest)))
	}
}

// record keeps a call, and returns how many came before it with the same script.
func (s *Server) record(call Call, script Script) (earlier int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if script.Times > 0 {
		text := script.String()
		for _, before := range s.calls {
			if strings.Contains(before.Body, text) {
				earlier++
			}
		}
	}
	s.calls = append(s.calls, call)
	return earlier
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

func writeJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, encode(body)) // the client may have gone
}

// writeEvents names each event by its type. Gemini's and Chat's have none, and Chat's end with a marker.
func writeEvents(w http.ResponseWriter, events []object) {
	var stream strings.Builder
	for _, event := range events {
		if name, named := event["type"].(string); named {
			stream.WriteString("event: " + name + "\n")
		}
		stream.WriteString("data: " + encode(event) + "\n\n")
	}
	if events[0]["choices"] != nil {
		stream.WriteString("data: [DONE]\n\n")
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, stream.String()) // the client may have gone
}

func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // only this package's own values get here
	}
	return string(text)
}
