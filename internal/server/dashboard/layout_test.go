package dashboard_test

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/server"
	"github.com/lubdub-go/lubdub/internal/server/dashboard"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

var screenshots = flag.String("screenshots", "", "save screenshots in this `directory`")

// openScene plays a story on fake time, and opens the page on the overview that the API gave at its end.
func openScene(t *testing.T, story func(*testFleet)) *tab {
	needBrowser(t)
	t.Parallel()
	overview := httptest.NewRecorder()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(14*time.Hour + 7*time.Minute)
		f := newFleet(t, "agents: {ops: {on_demand: true}}", server.Options{})
		story(f)
		f.api.ServeHTTP(overview, httptest.NewRequest(http.MethodGet, "http://localhost/api/v1/overview", nil))
	})
	require.Equal(t, http.StatusOK, overview.Code, overview.Body)

	mux := http.NewServeMux()
	mux.Handle("/", dashboard.Handler())
	mux.HandleFunc("/api/v1/overview", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(overview.Body.Bytes()) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return open(t, server.URL+"/")
}

// live lets time pass. Each agent that is named works, and each writer beats, in a rhythm of its own.
func (f *testFleet) live(d time.Duration, writers map[string]*heartbeat.Writer, working ...string) {
	const step = 7 * time.Second
	due := func(name string, every int) bool { return (int(time.Now().Unix()/7)+len(name))%every == 0 }
	for range d / step {
		for name, writer := range writers {
			if due(name, 4) {
				require.NoError(f.t, writer.Beat(f.t.Context()))
			}
		}
		for _, name := range working {
			if due(name, 5) {
				require.NoError(f.t, f.agent(name).Beat(f.t.Context()))
			}
		}
		time.Sleep(step)
		report, err := f.monitor.Pass(f.t.Context())
		require.NoError(f.t, err)
		f.api.NotePass(report, nil)
	}
}

func calm(f *testFleet) map[string]*heartbeat.Writer {
	writers := map[string]*heartbeat.Writer{}
	names := []string{"main", "researcher", "writer", "developer", "analyst", "ops"}
	for _, name := range names {
		writers[name] = f.start(name)
	}
	f.hold("main", "plan-0412", "Plan the release of 4.2")
	require.NoError(f.t, f.hold("researcher", "res-1187", "Compare the three vendors' rate limits").Progress(f.t.Context(), heartbeat.Progress{Step: "reading sources"}))
	f.live(42*time.Second, writers, names...)
	require.NoError(f.t, f.hold("developer", "dev-2093", "Fix the flaky checkout test").Progress(f.t.Context(), heartbeat.Progress{Step: "running the suite"}))
	f.add("", "sum-0907", "Summarise the night's tickets")
	f.live(28*time.Second, writers, names...)
	return writers
}

func trouble(f *testFleet) {
	writers := calm(f)
	f.cool("analyst", "", fleet.ReasonOutOfCredits)
	for i, queue := range []string{"analyst", "analyst", "", "", "", ""} {
		f.add(queue, fmt.Sprint("rep-031", i), "Chart last week's spend by model")
	}
	f.live(70*time.Second, writers, "main", "writer", "developer", "analyst", "ops")
	f.crash(writers["main"])
	delete(writers, "main")
	f.live(49*time.Second, writers, "writer", "developer", "analyst", "ops")
}

// looksRight checks, at each size and in each theme, that nothing sticks out of the page.
func (p *tab) looksRight(scene string) {
	p.t.Helper()
	for device, size := range map[string][2]int64{"desktop": {1280, 820}, "tablet": {740, 1000}, "phone": {360, 1100}} {
		p.do(chromedp.EmulateViewport(size[0], size[1]))
		assert.Empty(p.t, eval[[]string](p, `[...document.querySelectorAll("html, .panel, .tally, dialog, td.gauge")]
			.filter(e => e.scrollWidth > e.clientWidth).map(e => e.id || e.className || e.tagName)`), "too wide on a %s", device)
		if *screenshots == "" {
			continue
		}
		for _, theme := range []string{"light", "dark"} {
			_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}})
			require.NoError(p.t, err)
			eval[bool](p, "scrollTo(0, 0), true")
			image, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
			require.NoError(p.t, err)
			require.NoError(p.t, os.MkdirAll(*screenshots, 0o755))
			require.NoError(p.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%s-%s.png", scene, device, theme)), image, 0o644))
		}
	}
}

func TestLayoutWhenCalm(t *testing.T) {
	p := openScene(t, func(f *testFleet) { calm(f) })
	p.sees("h1", allWell)
	p.looksRight("calm")
}

func TestLayoutInTrouble(t *testing.T) {
	p := openScene(t, trouble)
	p.sees("h1", "1 agent dead, 1 stuck, 1 degraded")
	p.sees("#agents tr[data-key=researcher]", "> 1m30s")
	p.looksRight("trouble")
	p.use("Actions for analyst")
	p.looksRight("menu")
	p.press(kb.Escape)
	eval[bool](p, `!!(window.fetch = () => Promise.reject())`)
	p.sees("h1", "not answering")
	p.looksRight("lost")
}

func TestLayoutWithLongNames(t *testing.T) {
	long := strings.Repeat("W", 200)
	p := openScene(t, func(f *testFleet) {
		writers := map[string]*heartbeat.Writer{long: f.start(long, "ops")}
		require.NoError(f.t, f.hold(long, long, long).Fail(f.t.Context(), heartbeat.Permanent(errors.New(long))))
		f.add(long, "", long)
		f.cool(long, long, fleet.ReasonModelError)
		_, err := f.operator.Mute(f.t.Context(), long, time.Hour)
		require.NoError(f.t, err)
		_, err = f.operator.SwitchRole(f.t.Context(), "ops", long)
		require.NoError(f.t, err)
		f.live(7*time.Second, writers)
	})
	p.sees("#agents", long)
	p.use("Actions for the role of ops")
	p.looksRight("long")
}

func TestAThousandAgents(t *testing.T) {
	needBrowser(t)
	t.Parallel()
	f := newFleet(t, patientPolicy, server.Options{})
	writers := map[string]*heartbeat.Writer{"worker-998": f.start("worker-998"), "worker-999": f.start("worker-999")}
	var names []string
	for i := range 998 {
		names = append(names, fmt.Sprint("worker-", i))
	}
	for host := range slices.Chunk(names, 40) { // so that each beat is a short write on a busy machine
		f.start(host...)
	}
	f.runPasses()
	f.crash(writers["worker-999"])
	p := f.open()
	const rows = "#agents tbody tr"

	p.sees("#summary", "1,000 agents")
	p.sees(rows+":first-child", "worker-999")
	assert.Equal(t, 20, p.count(rows))
	p.looksRight("thousand")

	p.tabTo("Actions for worker-999")
	f.start("worker-999")
	p.sees("h1", allWell)
	assert.Equal(t, "Actions for worker-999", p.focused(), "a row with the focus stays, though it now sorts last")

	// press would send the character apart from its key, which no keyboard does.
	_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: kb.KeyDown, Key: "/", Text: "/"})
	require.NoError(t, err)
	p.press("worker-777")
	p.sees("#agent-count", "1 of 1,000")
	p.sees(rows, "worker-777")
	p.press(strings.Repeat(kb.Backspace, 4))
	for p.count("#agents footer button") > 0 {
		eval[bool](p, `document.querySelector("#agents footer button").click() ?? true`)
	}
	assert.Equal(t, 200, p.count(rows))

	f.crash(writers["worker-998"])
	p.sees("h1", "1 agent dead")
	p.do(chromedp.Click(chromedp.CSS(".tally [data-subject=dead]")))
	p.sees("#agent-count", "1 of 1,000 · dead")
	p.sees(rows, "worker-998")
}
