package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/api/front"
	"github.com/lubdub-go/lubdub/internal/store/views/page"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func onFakeTime(t *testing.T, test func(f *fleettest.Fleet, s site)) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) { test(f, newSite(f.T, f.DB, Options{})) })
}

func TestALongPollEndsWithATaskOrItsTime(t *testing.T) {
	onFakeTime(t, func(f *fleettest.Fleet, s site) {
		start := time.Now()
		assert.Nil(t, s.object("POST agents/a/claim", `{"wait_seconds":20}`)["task"])
		assert.Equal(t, 20*time.Second, time.Since(start))

		time.AfterFunc(5*time.Second, func() { f.Add("t") })
		assert.Equal(t, "t", dig(s.object("POST agents/a/claim", `{"wait_seconds":60}`), "task", "id"))
		assert.Equal(t, "in_progress", s.object("GET tasks/t?wait_seconds=3", "")["status"])
		time.AfterFunc(5*time.Second, func() { s.send("POST tasks/t/cancel", "") })
		assert.Equal(t, "cancelled", s.object("GET tasks/t?wait_seconds=60", "")["status"])
		assert.Less(t, time.Since(start), 40*time.Second)

	})
}

func TestAClaimThatLandsAfterItsCallerLeftIsNotStranded(t *testing.T) {
	for body, want := range map[string]fleet.TaskStatus{`{}`: fleet.Pending, `{"claim_id":"c"}`: fleet.InProgress} {
		f := fleettest.Stopped(t)
		s := newSite(t, f.DB, Options{})
		s.ok("POST agents/a/claim", "")
		f.Add("t")
		ctx, leave := context.WithCancel(t.Context())
		f.Store.OnNextWrite(func(write func() error) error {
			leave()
			return write()
		})
		s.ServeHTTP(httptest.NewRecorder(), newRequest("POST agents/a/claim", body).WithContext(ctx))
		leave()
		task := f.Task("t")
		assert.Equal(t, []any{want, 0}, []any{task.Status, task.Attempts}, body)
		assert.NotZero(t, task.Token)
	}
}

func TestAStoreThatIsAwayIsNeverAnOldAnswer(t *testing.T) {
	onFakeTime(t, func(f *fleettest.Fleet, s site) {
		assert.Equal(t, "unknown", dig(s.object("GET overview", ""), "report", "status"), "an empty fleet is not a lost store")
		assert.Equal(t, http.StatusServiceUnavailable, s.send("GET status", "").Code)
		f.Up("a")
		time.Sleep(overviewLife)
		assert.Equal(t, "ok", dig(s.object("GET overview", ""), "report", "status"))

		f.Store.FallSilent()
		time.Sleep(overviewLife)
		for _, line := range []string{"GET overview", "GET tasks", "POST agents/a/claim", "GET /api/debug/agent/timeout/p"} {
			refused(t, s.send(line, ""), http.StatusServiceUnavailable, "unavailable")
		}
		response := s.send("GET status", "")
		assert.Equal(t, http.StatusServiceUnavailable, response.Code)
		assert.Regexp(t, `^{"status":"unknown","error":".+"agents":\[\],"problems":\[\]}`, response.Body.String())
	})
}

func TestManyViewersCostOneRead(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		var cache overviewCache
		reads := 0
		read := func(ctx context.Context) (page.Overview, error) {
			reads++
			time.Sleep(time.Second)
			return page.Overview{Store: fmt.Sprint(reads)}, ctx.Err()
		}
		gone, leave := context.WithCancel(t.Context())
		leave()
		var viewers sync.WaitGroup
		viewers.Go(func() { _, _ = cache.get(gone, read) })
		synctest.Wait()
		for range 50 {
			viewers.Go(func() { assert.Equal(t, "1", fleettest.Must(cache.get(t.Context(), read)).Store) })
		}
		viewers.Wait()
		time.Sleep(overviewLife - 1)
		assert.Equal(t, "1", fleettest.Must(cache.get(t.Context(), read)).Store)
		time.Sleep(time.Nanosecond)
		assert.Equal(t, "2", fleettest.Must(cache.get(t.Context(), read)).Store)
	})
}

func TestHealthFollowsThePasses(t *testing.T) {
	onFakeTime(t, func(_ *fleettest.Fleet, s site) {
		unhealthy := func() string {
			return refused(t, s.send("GET /healthz", ""), http.StatusServiceUnavailable, "unhealthy")
		}
		assert.Contains(t, unhealthy(), "no pass has finished yet")
		s.NotePass(failover.PassReport{}, nil)
		time.Sleep(30 * time.Second)
		assert.Equal(t, object{"status": "ok", "last_pass_age_seconds": 30.0}, s.object("GET /healthz", ""))
		time.Sleep(time.Second)
		assert.Contains(t, unhealthy(), "for 31s")

		s.NotePass(failover.PassReport{}, nil)
		s.NotePass(failover.PassReport{}, errors.New("db.internal is away"))
		assert.NotContains(t, unhealthy(), "db.internal", "it needs no token")
		assert.Contains(t, dig(s.object("GET overview", ""), "monitor", "error"), "db.internal")
	})
}

func TestShutdownAnswersLongPolls(t *testing.T) {
	s := openSite(t)
	listener, err := s.Listen("0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(t, s.Serve(ctx, listener)) })
	serving.Go(func() {
		assert.Eventually(t, func() bool { return s.agents.waiting.Load() == 1 }, time.Minute, 5*time.Millisecond)
		stop()
	})
	response, err := http.Post("http://"+listener.Addr().String()+"/api/v1/agents/a/claim", jsonType,
		strings.NewReader(`{"wait_seconds":60}`))
	require.NoError(t, err, "a poll that outlasted the grace would be cut off")
	defer response.Body.Close()
	assert.Contains(t, string(fleettest.Must(io.ReadAll(response.Body))), `"task":null`)
	serving.Wait()
}

// pipes is a listener with no network, so that its deadlines run on fake time.
type pipes struct {
	net.Listener
	conns chan net.Conn
}

func (p pipes) Close() error { close(p.conns); return nil }

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestSlowClientsAreCutOff(t *testing.T) {
	onFakeTime(t, func(f *fleettest.Fleet, s site) {
		listener := pipes{conns: make(chan net.Conn)}
		go func() { assert.NoError(t, s.Serve(f.Ctx, listener)) }()
		const post = "POST /api/v1/tasks HTTP/1.1\r\nHost: localhost\r\nContent-Length: 19\r\n"
		for _, c := range []struct {
			sent, reply string
			within      time.Duration
		}{
			{post, "", 10 * time.Second},
			{post + "\r\n{", `"code":"timeout"`, front.ReadTimeout},
			{post + "\r\n" + `{"description":"x"}`, "200 OK", time.Minute},
		} {
			client, server := net.Pipe()
			listener.conns <- server
			require.NoError(t, client.SetDeadline(time.Now().Add(c.within+time.Second)))
			fleettest.Must(io.WriteString(client, c.sent))
			reply, err := io.ReadAll(client)
			require.NoError(t, err, c.sent)
			assert.Contains(t, string(reply), c.reply)
		}
	})
}

func TestTheManualListsTheDocumentsRoutes(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/http-api.md")
	require.NoError(t, err)
	var listed, served []string
	for _, row := range regexp.MustCompile(`(?m)^([A-Z]+ /\S*)$`).FindAllStringSubmatch(string(page), -1) {
		if !strings.Contains(row[1], " /api/") && row[1] != "GET /healthz" {
			row[1] = strings.Replace(row[1], " ", " "+apiPrefix, 1)
		}
		listed = append(listed, row[1])
	}
	var document object
	require.NoError(t, json.Unmarshal(openSite(t).send("GET "+documentPath, "").Body.Bytes(), &document))
	for path, item := range document["paths"].(object) {
		for method := range item.(object) {
			served = append(served, strings.ToUpper(method)+" "+path)
		}
	}
	assert.ElementsMatch(t, served, listed)

	for _, ref := range regexp.MustCompile(`#/components/schemas/(\w+)`).FindAllStringSubmatch(fmt.Sprint(document), -1) {
		require.NotNil(t, dig(document, "components", "schemas", ref[1]), ref[0])
	}
}
