package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/secret"
)

// callTimeout bounds one request.
const callTimeout = 10 * time.Second

// endpoint is a URL that is a secret, host and all. Errors call it by its name.
type endpoint struct {
	name string
	url  *url.URL
}

func parseHTTP(address string) (*url.URL, bool) {
	parsed, err := url.Parse(strings.TrimSpace(address))
	return parsed, err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Hostname() != ""
}

var secondURL = regexp.MustCompile(`(?i)[,;|\s]https?://`)

func newEndpoint(name, address string) (endpoint, error) {
	parsed, ok := parseHTTP(address)
	if !ok {
		return endpoint{}, errs.Invalidf("%s is not an http or https URL", name).
			WithHint("Write it like https://hooks.example.com/abc.")
	}
	if secondURL.MatchString(address) { // the first receiver would be sent the second's secret
		return endpoint{}, errs.Invalidf("%s is a list of URLs", name).
			WithHint("Separate webhooks with spaces, or repeat the flag.")
	}
	return endpoint{name, parsed}, nil
}

func (e endpoint) key() string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(e.url.String()))) }

// call succeeds only on a 2xx reply. It follows no redirect, which would turn a POST into a GET that looks delivered.
func (e endpoint) call(ctx context.Context, method string, header http.Header, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, e.url.String(), bytes.NewReader(body))
	if err != nil {
		return e.unreachable(err)
	}
	request.Header, request.Close = header, true
	request.Header.Set("User-Agent", "lubdub")
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return e.unreachable(err)
	}
	defer response.Body.Close()
	said, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the status is the answer
	// Healthchecks.io ignores a ping with status 200, and says why in brackets: "OK (not found)".
	if ignored := method == http.MethodGet && bytes.HasPrefix(said, []byte("OK (")); response.StatusCode/100 == 2 && !ignored {
		return nil
	}
	reply := refusal{status: response.StatusCode, retryAfter: retryAfter(response.Header, time.Now())}
	reply.reason = e.quote(string(said))
	return errs.Errorf("%s answered %w", e.name, reply).WithHint("Check its URL, and that it takes this form of request.")
}

// refusal is a reply other than 2xx.
type refusal struct {
	status     int
	retryAfter time.Duration
	reason     string
}

func (r refusal) Error() string {
	text := fmt.Sprint("HTTP ", r.status)
	if r.retryAfter > 0 {
		text += ", and asked for a rest of " + human.Rough(r.retryAfter)
	}
	return strings.TrimSuffix(text+": "+r.reason, ": ")
}

// maxRest bounds Retry-After, so that one mistaken reply cannot silence a receiver for days.
const maxRest = time.Hour

// retryAfter reads seconds or a date. A date counts from the reply's own, since clocks differ.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	seconds, _ := strconv.ParseFloat(value, 64)
	if until, err := http.ParseTime(value); err == nil {
		if date, err := http.ParseTime(header.Get("Date")); err == nil {
			now = date
		}
		seconds = until.Sub(now).Seconds()
	}
	if seconds > 0 {
		return human.FromSeconds(min(seconds, maxRest.Seconds()))
	}
	return 0
}

func (e endpoint) unreachable(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	return errs.Errorf("cannot reach %s: %s", e.name, e.quote(err.Error())).WithHint("Check its URL and the network.")
}

// quote makes the other side's words fit for a log. They may echo the request, whole or in pieces.
func (e endpoint) quote(text string) string {
	const maxQuoted, shortestPiece = 300, 6
	text = strings.NewReplacer(e.url.Host, "its host", e.url.Hostname(), "its host").Replace(secret.Mask(text))
	if path := e.url.RequestURI(); path != "/" {
		text = strings.ReplaceAll(text, path, "its path")
	}
	separates := func(r rune) bool { return strings.ContainsRune("/?&=:", r) }
	for _, piece := range strings.FieldsFunc(e.url.User.String()+e.url.RequestURI(), separates) {
		if len(piece) >= shortestPiece {
			text = strings.ReplaceAll(text, piece, "…")
		}
	}
	return limits.Cut(human.Line(strings.Join(strings.Fields(text), " ")), maxQuoted)
}

// signingKey reads a secret as the Standard Webhooks libraries do, so that both ends have the same key.
func signingKey(text string) ([]byte, error) {
	const minBytes = 24
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, nil
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(text, "whsec_"))
	if err != nil || len(key) < minBytes {
		return nil, errs.Invalidf("LUBDUB_WEBHOOK_SECRET is not whsec_ followed by at least %d bytes in base64", minBytes).
			WithHint("Make one with: echo whsec_$(openssl rand -base64 32)")
	}
	return key, nil
}

// sign adds the headers of the Standard Webhooks specification. Each try has a new timestamp and signature.
func sign(header http.Header, key []byte, id string, now time.Time, body []byte) {
	timestamp := strconv.FormatInt(now.Unix(), 10)
	header.Set("Webhook-Id", id)
	header.Set("Webhook-Timestamp", timestamp)
	if key != nil {
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
		header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
}
