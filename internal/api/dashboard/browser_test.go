package dashboard_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	patience = time.Minute
	tick     = 50 * time.Millisecond
)

var stopBrowser = func() {}

func TestMain(m *testing.M) {
	defer func() { stopBrowser() }()
	m.Run()
}

var chromium = sync.OnceValue(func() string {
	for _, name := range []string{os.Getenv("LUBDUB_TEST_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
})

// browser is shared by the tests. Package chromedp turns its sandbox off only for root.
var browser = sync.OnceValues(func() (context.Context, error) {
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium()), chromedp.StartTimeout(patience), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-lcd-text", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	ctx, cancel := chromedp.NewContext(allocator)
	stopBrowser = func() { _ = chromedp.Cancel(ctx); cancel(); stop() }
	return ctx, chromedp.Do(ctx)
})

func needBrowser(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("a browser is slow")
	}
	if chromium() != "" {
		return
	}
	const why = "no Chromium: install it, or name it in LUBDUB_TEST_CHROMIUM"
	if os.Getenv("CI") == "true" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// tab is a page in a browser profile of its own.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu       sync.Mutex
	requests []string
	faults   []string
}

// open loads a page. Its test fails if the page ever throws, breaks its
// content policy, or asks for anything outside url or with a token in it.
func open(t *testing.T, url string) *tab {
	t.Helper()
	parent, err := browser()
	require.NoError(t, err)
	p := &tab{t: t}
	ctx, cancel := chromedp.NewContext(parent, chromedp.WithNewBrowserContext(), chromedp.WithListener(p.note))
	ctx, expire := context.WithTimeout(ctx, 4*patience)
	p.ctx = ctx
	t.Cleanup(func() {
		cancel()
		expire()
		p.mu.Lock()
		defer p.mu.Unlock()
		assert.Empty(t, p.faults)
		url, _, _ := strings.Cut(url, "#")
		assert.Contains(t, strings.Join(p.requests, " "), url+"api/v1/overview")
		for _, request := range p.requests {
			assert.True(t, strings.HasPrefix(request, url), "the page asked for %s", request)
			assert.NotContains(t, request, tokenMark)
		}
	})
	_, err = chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	require.NoError(t, err)
	p.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	return p
}

func (p *tab) note(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		p.requests = append(p.requests, e.Request.URL)
	case *runtime.EventExceptionThrown:
		p.faults = append(p.faults, fmt.Sprint(e.ExceptionDetails.Text,
			cmp.Or(e.ExceptionDetails.Exception, &runtime.RemoteObject{}).Description))
	case *log.EventEntryAdded:
		if e.Entry.Source == "security" {
			p.faults = append(p.faults, e.Entry.Text)
		}
	}
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	require.NoError(p.t, chromedp.Do(p.ctx, steps...))
}

func eval[T any](p *tab, script string) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](script))
	require.NoError(p.t, err, script)
	return value
}

// until waits for a script's value to contain want.
func (p *tab) until(script, want string) {
	p.t.Helper()
	require.EventuallyWithT(p.t, func(c *assert.CollectT) {
		got, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+script+")"))
		require.NoError(c, err)
		assert.Contains(c, got, want, script)
	}, patience, tick)
}

// sees waits for a visible element to show a text.
func (p *tab) sees(selector, text string) {
	p.t.Helper()
	p.until(fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText)", selector),
		text)
}

func (p *tab) count(selector string) int {
	p.t.Helper()
	return eval[int](p, fmt.Sprintf("document.querySelectorAll(%q).length", selector))
}

func (p *tab) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// focused returns the name of the control that has the focus.
func (p *tab) focused() string {
	p.t.Helper()
	return eval[string](p, `(e => e.matches("a, button, input") ? e.ariaLabel ?? e.innerText : "")(document.activeElement)`)
}

// tabTo presses Tab until it reaches the control whose name starts so.
func (p *tab) tabTo(name string) {
	p.t.Helper()
	p.until(`[...document.querySelectorAll("a, button, input")].map(e => e.ariaLabel ?? e.innerText)`, name)
	for range 200 {
		if strings.HasPrefix(p.focused(), name) {
			return
		}
		p.press(kb.Tab)
	}
	p.t.Fatalf("the keyboard cannot reach %q", name)
}

// use works controls by keyboard alone, one after another.
func (p *tab) use(names ...string) {
	p.t.Helper()
	for _, name := range names {
		p.tabTo(name)
		p.press(kb.Enter)
	}
}

// click presses the first link or button within an element whose name starts so. It is quicker than use.
func (p *tab) click(within, name string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`[...document.querySelectorAll(%q)]
		.filter(e => e.checkVisibility() && (e.ariaLabel ?? e.innerText).startsWith(%q))
		.slice(0, 1).map(e => (e.focus(), e.click(), "pressed"))`, within+" :is(a, button)", name), "pressed")
}

// visit goes to an address of the page.
func (p *tab) visit(address string) {
	p.t.Helper()
	eval[string](p, fmt.Sprintf("location.hash = %q", address))
}

// countGreen is a script that counts the visible elements that are painted green.
const countGreen = `[...document.querySelectorAll("body *")].filter(e => e.checkVisibility()).filter(e => {
	const style = getComputedStyle(e);
	return [style.color, style.backgroundColor, style.fill].some(colour => {
		const [r, g, b] = colour.match(/[\d.]+/g)?.map(Number) ?? [];
		return g > 1.2 * r && g > 1.2 * b;
	});
}).length`
