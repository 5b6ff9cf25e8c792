package proxy

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
)

const (
	// pathPrefix begins every URL of a proxy: /lubdub/SECRET/AGENT/ROUTE.
	pathPrefix = "/lubdub/"
	// rootVariable has a proxy's URL up to the agent's name.
	rootVariable = "LUBDUB_PROXY"
	// idleConnection is below the time after which load balancers and NATs drop a connection without a word.
	idleConnection = 50 * time.Second

	openAIURL, anthropicURL, geminiURL = "https://api.openai.com/v1", "https://api.anthropic.com",
		"https://generativelanguage.googleapis.com"
)

// vendors has the variables that each vendor's clients read, the official one first.
var vendors = []vendor{
	{"openai", openAIURL, []string{"OPENAI_BASE_URL", "OPENAI_API_BASE"}, []string{"AZURE_OPENAI_ENDPOINT"}},
	{"anthropic", anthropicURL, []string{"ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"}, nil},
	{"gemini", geminiURL, []string{"GOOGLE_GEMINI_BASE_URL"}, nil},
}

type vendor struct {
	name, url string
	variables []string
	// overruled name another address, which some clients ignore once a base URL is set.
	overruled []string
}

// upstream is where the requests of some variables go.
type upstream struct {
	vendor    string
	url       *url.URL
	variables []string
	// nested means that it is the proxy of a sidecar above this process.
	nested bool
	// rejectsUsage means that it has refused a stream for asking for its usage.
	rejectsUsage atomic.Bool
}

// Upstreams says where a command's calls went before there was a proxy. It serves for all runs of the command.
type Upstreams struct{ byRoute map[string]*upstream }

// FindUpstreams reads a command's base URLs, and refuses one that cannot be called. A key for a gateway must never
// go to the vendor itself. So an unset variable follows one of its vendor's that is set, and a vendor whose address
// the command would find elsewhere is left alone, with a warning.
func FindUpstreams(command, env []string, log *slog.Logger) (*Upstreams, error) {
	u, inFiles := &Upstreams{map[string]*upstream{}}, setInFiles(command)
	for _, v := range vendors {
		if name, place := v.setElsewhere(env, inFiles); name != "" {
			log.Warn(fmt.Sprintf("calls to %s are not watched, since %s sets %s", v.name, place, name),
				"next", fmt.Sprintf("To watch them, export %s with the address that they go to.", v.variables[0]))
		} else if err := u.add(v, env); err != nil {
			return nil, err
		}
	}
	return u, nil
}

// setElsewhere returns a variable that the proxy's own would override, and where it is set.
func (v vendor) setElsewhere(env []string, inFiles map[string]string) (name, place string) {
	if lookup(env, v.variables...) != "" {
		return "", ""
	}
	for _, name := range slices.Concat(v.variables, v.overruled) {
		if lookup(env, name) != "" {
			return name, "the environment"
		} else if inFiles[name] != "" {
			return name, inFiles[name]
		}
	}
	return "", ""
}

func (u *Upstreams) add(v vendor, env []string) error {
	usual, outer := cmp.Or(lookup(env, v.variables...), v.url), lookup(env, rootVariable)
	for _, variable := range v.variables {
		route, address := v.name, cmp.Or(lookup(env, variable), usual)
		if address != usual {
			route = strings.ToLower(variable)
		}
		if u.byRoute[route] == nil {
			parsed, err := url.Parse(address)
			if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
				return errs.Invalidf("%s is not an http:// or https:// address", strings.Join(v.variables, " or ")).
					WithHint("The proxy passes calls on to it. Correct it, or unset it to use %s.", v.url)
			}
			u.byRoute[route] = &upstream{vendor: v.name, url: parsed, nested: outer != "" && strings.HasPrefix(address, outer)}
		}
		u.byRoute[route].variables = append(u.byRoute[route].variables, variable)
	}
	return nil
}

// lookup returns the value of the first of some variables that has one. As in os/exec, the last entry of a name counts.
func lookup(env []string, names ...string) string {
	for _, name := range names {
		value := ""
		for _, entry := range env {
			if rest, ok := strings.CutPrefix(entry, name+"="); ok {
				value = strings.TrimSpace(rest)
			}
		}
		if value != "" {
			return value
		}
	}
	return ""
}

// Environ returns a command's environment with its base URLs pointing here.
func (p *Proxy) Environ(env []string) []string {
	env = slices.Clone(env)
	set := func(name, value string) {
		env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
		env = append(env, name+"="+value)
	}
	set(rootVariable, p.root)
	for route, upstream := range p.Upstreams.byRoute {
		for _, variable := range upstream.variables {
			set(variable, p.root+"/"+url.PathEscape(p.Agent)+"/"+route)
		}
	}
	// Many clients would send even a request for loopback to a network's proxy.
	if lookup(env, "http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY") != "" {
		if hosts := lookup(env, "no_proxy", "NO_PROXY"); hosts != "*" {
			hosts = strings.TrimPrefix(hosts+",127.0.0.1", ",")
			set("no_proxy", hosts)
			set("NO_PROXY", hosts)
		}
	}
	return env
}

// target returns the URL for the escaped rest of a request's path, and its query.
func (u *upstream) target(rest, query string) *url.URL {
	if u.url.String() == anthropicURL && !strings.HasPrefix(rest, "/v1/") && !strings.HasPrefix(rest, "/api/") {
		rest = "/v1" + rest // the Vercel AI SDK expects it in the base URL, and Anthropic's own clients add it
	}
	target := url.URL{Scheme: u.url.Scheme, Host: u.url.Host, RawPath: strings.TrimSuffix(u.url.EscapedPath(), "/") + rest}
	target.Path, _ = url.PathUnescape(target.RawPath) // both parts came from parsed URLs
	if target.RawQuery = u.url.RawQuery + query; u.url.RawQuery != "" && query != "" {
		target.RawQuery = u.url.RawQuery + "&" + query
	}
	return &target
}

// sharedTransport keeps connections from one run of a command to the next. It has no timeout of its own.
var sharedTransport = sync.OnceValue(func() http.RoundTripper {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableCompression: true,
		MaxIdleConnsPerHost: 256, IdleConnTimeout: idleConnection,
	}
})
