package proxy

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
)

const (
	// taskHeader names the task whose claim a request serves.
	taskHeader = "X-Lubdub-Task"
	// seenHeader tells the proxy of a sidecar that one below it reports the call.
	seenHeader = "X-Lubdub-Seen"
)

// silentLog takes net/http's complaints, which can quote a URL with a key in it.
var silentLog = log.New(io.Discard, "", 0)

// route is what a request's path says.
type route struct {
	*upstream
	agent string
	rest  string // escaped
}

func (p *Proxy) routeOf(u *url.URL) (route, bool) {
	parts := strings.SplitN(strings.TrimPrefix(u.EscapedPath(), pathPrefix), "/", 4)
	if len(parts) < 3 || subtle.ConstantTimeCompare([]byte(parts[0]), []byte(p.secret)) != 1 ||
		slices.Contains(strings.Split(u.Path, "/"), "..") {
		return route{}, false
	}
	agent, err := url.PathUnescape(parts[1])
	to := route{upstream: p.Upstreams.byRoute[parts[2]], agent: agent}
	if len(parts) == 4 {
		to.rest = "/" + parts[3]
	}
	return to, err == nil && to.upstream != nil
}

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	p.handlers.RLock()
	defer p.handlers.RUnlock()
	to, known := p.routeOf(r.URL)
	if !known {
		http.Error(w, "lubdub's proxy has no such address. Use the base URL in the command's environment.", http.StatusNotFound)
		return
	}
	api, isCall := apiOf(to)
	forwarder := &httputil.ReverseProxy{
		Rewrite: to.rewrite, Transport: sharedTransport(), ErrorLog: silentLog, BufferPool: copyBuffers{},
		ModifyResponse: resolveRedirect,
		ErrorHandler:   func(w http.ResponseWriter, _ *http.Request, err error) { unreachable(w, api, to, err) },
	}
	if !isCall || r.Method != http.MethodPost || r.Header.Get(seenHeader) != "" {
		forwarder.ServeHTTP(w, r)
		return
	}
	c, r := p.begin(r, api, to)
	defer c.close()
	forwarder.Transport = c
	forwarder.ServeHTTP(w, r)
}

// rewrite takes nothing of the address from the request but the rest of its path, and its query.
func (to route) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL, r.Out.Host = to.target(to.rest, r.In.URL.RawQuery), ""
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, sent := r.In.Header[name]; sent { // ReverseProxy has taken them out
			r.Out.Header[name] = values
		}
	}
	if user := to.url.User; user != nil {
		password, _ := user.Password()
		r.Out.SetBasicAuth(user.Username(), password)
	}
	r.Out.Header.Del(taskHeader)
	r.Out.Header.Del(seenHeader)
	if to.nested {
		r.Out.Header.Set(seenHeader, "1")
	}
}

// resolveRedirect keeps a relative redirect pointing at the vendor.
func resolveRedirect(reply *http.Response) error {
	if location, err := reply.Location(); err == nil {
		reply.Header.Set("Location", location.String())
	}
	return nil
}

// unreachable answers a request that got no reply from its vendor.
func unreachable(w http.ResponseWriter, api *api, to route, err error) {
	status, text := http.StatusBadGateway, fmt.Sprintf("lubdub's proxy got no reply from %s: %v", to.url.Host, err)
	if stop, stopped := errors.AsType[stopError](err); stopped {
		status, text = http.StatusBadRequest, stop.Error()
		w.Header().Set("X-Should-Retry", "false")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(api.errorBody(status, text)) // the client may have gone
}

// stopError is why a turn has to end.
type stopError string

// unlikeALimit breaks up the words for which some frameworks retry any error, with characters that do not show.
var unlikeALimit = strings.NewReplacer("429", "42\u20609", "rate limit", "rate\u00a0limit")

func (reason stopError) Error() string {
	return "lubdub stopped this turn: " + unlikeALimit.Replace(string(reason))
}

const copySize = 8 << 10

var copyPool = sync.Pool{New: func() any { return new([copySize]byte) }}

// copyBuffers spares each call an allocation.
type copyBuffers struct{}

func (copyBuffers) Get() []byte       { return copyPool.Get().(*[copySize]byte)[:] }
func (copyBuffers) Put(buffer []byte) { copyPool.Put((*[copySize]byte)(buffer)) }
