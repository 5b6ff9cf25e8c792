package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/urlstore"
)

const metricsPath = "/metrics"

// gate decides who may ask what.
type gate struct {
	token, readToken string
	madeToken        string // stands for the monitor's own user where the system cannot say who is calling
	hosts            []string
	origins          *http.CrossOriginProtection
}

func newGate(o Options) (gate, error) {
	g := gate{
		token: strings.TrimSpace(o.Token), readToken: strings.TrimSpace(o.ReadToken),
		hosts: []string{"localhost"}, origins: http.NewCrossOriginProtection(),
	}
	switch {
	case g.readToken != "" && g.token == "":
		return g, errs.Invalidf("LUBDUB_READ_TOKEN is set without LUBDUB_TOKEN, so callers with no token could still write").
			WithHint("Set both.")
	case g.readToken != "" && g.readToken == g.token:
		return g, errs.Invalidf("LUBDUB_READ_TOKEN is the same as LUBDUB_TOKEN, so it would not be read-only").
			WithHint("Give each its own value.")
	case strings.ContainsFunc(g.token+g.readToken, func(r rune) bool { return r < ' ' || r > '~' }):
		return g, errs.Invalidf("LUBDUB_TOKEN or LUBDUB_READ_TOKEN has a character that a header cannot carry").
			WithHint("Make one with `openssl rand -hex 32`.")
	}
	for _, host := range o.AllowHosts {
		if hostName(host) == "" || strings.ContainsAny(host, "/*@, ") {
			return g, errs.Invalidf("%.64q is not a host name", host).
				WithHint("Give --allow-host one name, such as lubdub.internal.")
		}
		g.hosts = append(g.hosts, hostName(host))
	}
	return g, nil
}

// tokenless reports whether the operator has set no token.
func (g gate) tokenless() bool { return g.token == "" }

func (g gate) listenAddress(address string) (*net.TCPAddr, error) {
	const hint = "Write the address like 127.0.0.1:8000."
	if _, err := strconv.Atoi(address); err == nil {
		address = "127.0.0.1:" + address
	}
	if !strings.Contains(address, ":") {
		return nil, errs.Invalidf("cannot listen on %.64q: it has no port", address).WithHint(hint)
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, errs.Invalidf("cannot listen on %.64q: %w", address, err).WithHint(hint)
	}
	if !resolved.IP.IsLoopback() && g.tokenless() {
		return nil, errs.Invalidf(
			"refusing to listen on %s with no token: anyone who can reach it could control the fleet", address).
			WithHint("Set LUBDUB_TOKEN, or listen on 127.0.0.1:%d.", resolved.Port)
	}
	return resolved, nil
}

func (g gate) admit(r *http.Request) (canWrite bool, refusal *apierror.Error) {
	if g.origins.Check(r) != nil {
		return false, apierror.New(http.StatusForbidden, "forbidden",
			"another site's page may not use this API\nCall it from the dashboard, or from a program.")
	}
	path := r.URL.EscapedPath()
	reading := r.Method == http.MethodGet || r.Method == http.MethodHead || urlstore.Reads(path)
	if g.tokenless() {
		// A page that points its own name at this address has no token, so a token makes the name harmless.
		if !g.knows(r.Host) {
			return false, apierror.New(http.StatusForbidden, "forbidden",
				"this server does not answer to the name %.64q\nAdd it with --allow-host, or set LUBDUB_TOKEN.", hostName(r.Host))
		}
		return g.admitOwner(r, reading && (isPublic(path) || path == metricsPath))
	}
	switch presented := bearer(r); {
	case same(presented, g.token):
		return true, nil
	case reading && isPublic(path):
		return false, nil
	case g.readToken == "" || !same(presented, g.readToken):
		return false, apierror.New(http.StatusUnauthorized, "unauthorized",
			"the token is missing or wrong\nSend the header `Authorization: Bearer TOKEN`.")
	case !reading:
		return false, apierror.New(http.StatusForbidden, "read_only", "this token may only read\nUse the server's LUBDUB_TOKEN.")
	default:
		return false, nil
	}
}

// admitOwner keeps the machine's other users out: a task is a prompt, often for a model with a shell.
func (g gate) admitOwner(r *http.Request, public bool) (canWrite bool, refusal *apierror.Error) {
	switch {
	case public:
		return false, nil
	case g.madeToken != "" && !same(bearer(r), g.madeToken):
		return false, apierror.New(http.StatusUnauthorized, "unauthorized",
			"the token is missing or wrong\nUse the one in the link that the monitor printed, or set LUBDUB_TOKEN for it.")
	case g.madeToken == "" && !isOwnUser(r):
		return false, apierror.New(http.StatusForbidden, "forbidden",
			"with no token, this monitor serves only its own user and root\nSet LUBDUB_TOKEN for it, and send that.")
	}
	return true, nil
}

// isPublic reports whether a path says nothing about the fleet.
func isPublic(path string) bool {
	return path == "/" || path == healthPath || path == documentPath || strings.HasPrefix(path, "/assets/")
}

// knows accepts any address, since only a name can be rebound.
func (g gate) knows(host string) bool {
	name := hostName(host)
	_, err := netip.ParseAddr(name)
	return err == nil || slices.Contains(g.hosts, name)
}

func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}

func bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// same compares digests, so that its time shows neither a token's bytes nor its length.
func same(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}
