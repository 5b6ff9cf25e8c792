package proxy

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestWhereEachVariableLeads(t *testing.T) {
	for _, c := range []struct{ env, variable, rest, want string }{
		{"", "OPENAI_BASE_URL", "/responses", "https://api.openai.com/v1/responses?q=1"},
		{"", "ANTHROPIC_BASE_URL", "/v1/messages", "https://api.anthropic.com/v1/messages?q=1"},
		{"", "ANTHROPIC_BASE_URL", "/messages", "https://api.anthropic.com/v1/messages?q=1"},
		{"OPENAI_BASE_URL=", "OPENAI_API_BASE", "/a%2Fb", "https://api.openai.com/v1/a%2Fb?q=1"},
		{"OPENAI_API_BASE=http://gateway/v1/", "OPENAI_BASE_URL", "/x", "http://gateway/v1/x?q=1"},
		{"OPENAI_API_BASE=http://one OPENAI_BASE_URL=http://two", "OPENAI_API_BASE", "/x", "http://one/x?q=1"},
		{"OPENAI_API_BASE=http://one OPENAI_BASE_URL=http://two", "OPENAI_BASE_URL", "/x", "http://two/x?q=1"},
		{"GOOGLE_GEMINI_BASE_URL=https://g/team?v=2", "GOOGLE_GEMINI_BASE_URL", "//other/x", "https://g/team//other/x?v=2&q=1"},
	} {
		t.Chdir(t.TempDir())
		p := newRig(t, func(o *Options) { o.Agent, o.Upstreams = "my agent", upstreams(t, strings.Fields(c.env)...) })
		request, err := http.NewRequest(http.MethodPost, lookup(p.Environ(nil), c.variable)+c.rest, nil)
		require.NoError(t, err)
		to, known := p.routeOf(request.URL)
		require.True(t, known, c)
		assert.Equal(t, "my agent", to.agent)
		assert.Equal(t, c.want, to.target(to.rest, "q=1").String())
	}
}

func TestABaseURLThatCannotBeCalledIsRefusedWithoutQuotingIt(t *testing.T) {
	_, err := FindUpstreams(nil, []string{"OPENAI_BASE_URL=private-key@localhost:11434"}, nil)
	require.ErrorContains(t, err, "OPENAI_BASE_URL")
	assert.NotContains(t, err.Error(), "private")
}

func TestTheCommandReachesLoopbackPastANetworksProxy(t *testing.T) {
	env := newRig(t).Environ([]string{"HTTP_PROXY=http://corp:3128", "no_proxy=.corp"})
	assert.Subset(t, env, []string{"no_proxy=.corp,127.0.0.1", "NO_PROXY=.corp,127.0.0.1"})
}

// A loader of .env files leaves a variable alone that is set, so the key for a gateway would go to OpenAI.
func TestAnAddressThatTheCommandFindsElsewhereIsNotOverridden(t *testing.T) {
	const set = "\uFEFFexport OPENAI_API_BASE = 'http://gateway'\r\n"
	for name, c := range map[string]struct {
		file, text, argument, env string
		watched                   bool
	}{
		"in the working folder": {"work/.env", set, "", "", false},
		"above it":              {".env.local", set, "", "", false},
		"beside the script":     {"work/src/.env", set, "src/.", "", false},
		"named by an argument":  {"work/prod.env", set, "--env-file=prod.env", "", false},
		"for one mode":          {"work/.env.development", set, "", "", false},
		"with a colon":          {"work/.env", "OPENAI_BASE_URL: http://gateway", "", "", false},
		"after a lone CR":       {"work/.env", "A=1\rOPENAI_BASE_URL=http://gateway\r", "", "", false},
		"in a sample":           {"work/.env.example", set, "", "", true},
		"for Azure":             {"work/.env", "", "", "AZURE_OPENAI_ENDPOINT=https://azure", false},
		"empty, or a comment":   {"work/.env", "OPENAI_BASE_URL=\nOPENAI_API_BASE=\"\"\n#" + set, "", "", true},
		"exported too":          {"work/.env", set, "", "OPENAI_BASE_URL=http://gateway", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			require.NoError(t, os.MkdirAll("work/src", 0o700))
			require.NoError(t, os.WriteFile(c.file, []byte(c.text), 0o600))
			t.Chdir("work")
			var log strings.Builder
			found, err := FindUpstreams([]string{"python", c.argument}, []string{c.env}, slog.New(slog.NewTextHandler(&log, nil)))
			require.NoError(t, err)
			assert.Equal(t, c.watched, found.byRoute["openai"] != nil)
			assert.Equal(t, !c.watched, strings.Contains(log.String(), "export OPENAI_BASE_URL"))
			assert.NotNil(t, found.byRoute["anthropic"])
		})
	}
}

func TestOnlyItsOwnAddressesAreServed(t *testing.T) {
	r := newRig(t)
	server := strings.TrimSuffix(r.root, r.secret)
	for _, address := range []string{server + "wrong/a" + chatPath, r.root + "/a/elsewhere/x",
		r.root + "/a/openai/%2e%2e/admin", r.root} {
		assert.Equal(t, 404, r.read(client.Get(address)).status, address) //nolint:bodyclose // read closes it
	}
	assert.Empty(t, r.received())

	request, err := http.NewRequest(http.MethodGet, r.root+"/a/openai/models?a=1;b", nil)
	require.NoError(t, err)
	request.Host, request.Header["X-Forwarded-For"] = "elsewhere.invalid", []string{"kept"}
	r.queue(failing(307, "", "Location", "/moved"))
	got := r.read(client.Do(request)) //nolint:bodyclose // read closes it
	assert.Equal(t, r.vendor.URL+"/moved", got.header.Get("Location"))
	require.Len(t, r.received(), 1)
	assert.Equal(t, r.vendor.URL+"/v1/models?a=1;b", "http://"+r.received()[0].Host+r.received()[0].RequestURI)
	assert.Equal(t, "kept", r.received()[0].Header.Get("X-Forwarded-For"))
	assert.Empty(t, r.host.all(), "it is no call of a model")
}

func TestAStreamIsPassedOnAsItArrivesAndEndsWithItsClient(t *testing.T) {
	r := newRig(t)
	sent := events(`{"choices":[{"delta":{"content":"Hello"}}]}`) + `data: {"half`
	r.queue(hanging(sent))
	ctx, leave := context.WithCancel(t.Context())
	response, err := r.open(ctx, chatPath, strings.NewReader(chatOf(user("go"))))
	require.NoError(t, err)
	defer response.Body.Close()
	got := make([]byte, len(sent))
	_, err = io.ReadFull(response.Body, got)
	require.NoError(t, err)
	assert.Equal(t, sent, string(got))

	leave()
	<-r.received()[0].Context().Done()
	r.awaitTold("1 end aborted")
}

func TestAStreamIsAskedForItsUsageUnseen(t *testing.T) {
	const word = `{"choices":[{"delta":{"content":"Hi"}}]}`
	const usage = `{"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":1}}`
	for before, after := range map[string]string{
		``:                       `,"stream_options":{"include_usage":true}`,
		`,"stream_options":null`: `,"stream_options":{"include_usage":true}`,
		`,"stream_options":{ "include_usage": false }`: `,"stream_options":{ "include_usage": true }`,
		`,"stream_options":{"other":1}`:                `,"stream_options":{"other":1,"include_usage":true}`,
	} {
		r, start := newRig(t), `{"stream":true,"messages":[`+user("go")+`]`
		got := r.post(chatPath, start+before+"}\n", streamed(strings.Split(events(word, usage, "[DONE]")+"rest", "")...))
		assert.Equal(t, start+after+"}\n", r.lastBody())
		assert.Equal(t, events(word, "[DONE]")+"rest", got.body)
		assert.Equal(t, []fleet.Usage{{Input: 7, Output: 1}}, r.host.usage())
	}
}

func TestAServerThatRejectsTheQuestionGetsTheRequestAsItWas(t *testing.T) {
	r, request := newRig(t), `{"stream":true,"messages":[`+user("go")+`]}`
	assert.Equal(t, "no such model", r.post(chatPath, request, failing(400, "no such model")).body)
	require.Len(t, r.received(), 1)

	got := r.post(chatPath, request, failing(422, `unknown field "stream_options"`), streamed(events("[DONE]")))
	assert.Equal(t, events("[DONE]"), got.body)
	r.post(chatPath, request)
	require.Len(t, r.received(), 4)
	assert.Equal(t, []string{request, request}, []string{r.received()[2].body, r.received()[3].body})
}

func TestWhatCannotBeReadPassesAndIsStillCounted(t *testing.T) {
	huge := chatOf(user(strings.Repeat("x", maxBody)))
	for name, c := range map[string]struct {
		body   io.Reader
		want   string
		header []string
	}{
		"no JSON":             {strings.NewReader(`{"stream":true,`), `{"stream":true,`, nil},
		"empty":               {nil, "", nil},
		"compressed":          {strings.NewReader("packed"), "packed", []string{"Content-Encoding", "zstd"}},
		"huge":                {strings.NewReader(huge), huge, nil},
		"huge, in chunks":     {io.MultiReader(strings.NewReader(huge)), huge, nil},
		"readable, in chunks": {io.MultiReader(strings.NewReader(chatOf(user("go")))), chatOf(user("go")), nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.queue(replying(done))
			assert.Equal(t, 200, r.read(r.open(t.Context(), chatPath, c.body, c.header...)).status)
			assert.True(t, c.want == r.lastBody())
			assert.Equal(t, []string{"1 start", "1 model", "1 result ok", "1 end ok"}, r.host.told())
			assert.Equal(t, []fleet.Usage{{Input: 10, Output: 2}}, r.host.usage())
		})
	}
}

func TestHugeRepliesPass(t *testing.T) {
	text := events(`"`+strings.Repeat("x", maxBody)+`"`, "[DONE]")
	for _, reply := range []http.HandlerFunc{whole(text), streamed(text)} {
		r := newRig(t)
		assert.True(t, text == r.post(chatPath, `{"stream":true,"messages":[`+user("go")+`]}`, reply).body)
		assert.Contains(t, r.host.told(), "1 end ok")
	}
}

func TestAReplyThatIsCompressedUnaskedPassesAndIsRead(t *testing.T) {
	f := formats["messages"]
	for kind, text := range map[string]string{"application/json": f.whole, "text/event-stream": events(f.events...)} {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, _ = io.WriteString(packer, text)
		require.NoError(t, packer.Close())
		r := newRig(t)
		r.queue(failing(200, packed.String(), "Content-Encoding", "gzip", "Content-Type", kind))
		assert.Equal(t, packed.String(), r.read(r.open(t.Context(), f.path, strings.NewReader(f.first), "Accept-Encoding",
			"br")).body)
		assert.Equal(t, "identity", r.received()[0].Header.Get("Accept-Encoding"))
		assert.Equal(t, []fleet.Usage{f.usage}, r.host.usage())
	}
}

func TestAWebSocketPasses(t *testing.T) {
	r := newRig(t)
	r.queue(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if assert.NoError(t, err) {
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.Copy(conn, conn)
		}
	})
	address, path, _ := strings.Cut(strings.TrimPrefix(r.root, "http://"), "/")
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer conn.Close()
	_, _ = io.WriteString(conn, "GET /"+path+"/a"+responsesPath+" HTTP/1.1\r\nHost: x\r\n"+
		"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, nil)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, 101, response.StatusCode)
	_, _ = io.WriteString(conn, "echo\n")
	line, _ := reader.ReadString('\n')
	assert.Equal(t, "echo\n", line)
	r.Close(false) // an open socket must not hold it up
}

func TestAVendorThatIsAwayGivesA502WithoutTheKey(t *testing.T) {
	r := newRig(t)
	r.vendor.Close()
	got := r.post(geminiPath+"?key=private", formats["gemini"].first)
	assert.Equal(t, 502, got.status)
	assert.Contains(t, got.body, "connection refused")
	assert.NotContains(t, got.body+r.log.String(), "private")
	assert.Empty(t, r.host.usage())
}

func TestACallThroughTwoProxiesIsReportedOnce(t *testing.T) {
	outer := newRig(t)
	inner := newRig(t, func(o *Options) { o.Upstreams = upstreams(t, outer.Environ(nil)...) })
	outer.queue(replying(done))
	assert.Contains(t, inner.post(chatPath, chatOf(user("go"))).body, "done")
	assert.Len(t, inner.host.usage(), 1)
	assert.Empty(t, outer.host.all())
	assert.Empty(t, outer.received()[0].Header.Get(seenHeader))
}

func TestOpenStreamsHoldNothingOfTheirRequests(t *testing.T) {
	const streams, size = 200, 256 << 10
	r := newRig(t)
	r.vendor.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		hanging(events(`{"choices":[{"delta":{"content":"Hi"}}]}`))(w, request)
	})
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	request := `{"stream":true,"messages":[` + user(strings.Repeat("x", size)) + `]}`
	before := heap()
	for range streams {
		response, err := r.open(t.Context(), chatPath, strings.NewReader(request))
		require.NoError(t, err)
		defer response.Body.Close()
	}
	assert.Less(t, (heap()-before)/streams, size/2, "for the client, the proxy and the vendor together")
	r.Close(true)
	for _, room := range []*semaphore.Weighted{requestRoom, replyRoom} {
		require.True(t, room.TryAcquire(maxHeld), "all that was held has been released")
		room.Release(maxHeld)
	}
}

func TestARequestThatWaitsForRoomLeavesRepliesAlone(t *testing.T) {
	const word, usage = `{"choices":[{"delta":{"content":"Hi"}}]}`, `{"choices":[],"usage":{"prompt_tokens":7}}`
	r, room := newRig(t), requestRoom
	require.NoError(t, room.Acquire(t.Context(), maxHeld/2))
	defer room.Release(maxHeld / 2)
	waiting, stop := context.WithCancel(t.Context())
	defer stop()
	got := r.post(chatPath, `{"stream":true,"messages":[`+user("go")+`]}`, func(w http.ResponseWriter, request *http.Request) {
		go func() { _ = room.Acquire(waiting, maxHeld) }()
		for room.TryAcquire(0) {
			runtime.Gosched()
		}
		streamed(events(word, usage, "[DONE]"))(w, request)
	})
	stop()
	assert.Equal(t, events(word, "[DONE]"), got.body)
	assert.Equal(t, []fleet.Usage{{Input: 7}}, r.host.usage())
}
