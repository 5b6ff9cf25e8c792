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
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/limits"
)

// callTimeout bounds one request.
const callTimeout = 10 * time.Second

// endpoint is a URL that is a secret, host and all. Errors call it by its name.
type endpoint struct {
	name string
	url  *url.URL
}

func newEndpoint(name, address string) (endpoint, error) {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return endpoint{}, errs.Invalidf("%s is not an http or https URL", name).
			WithHint("Write it like https://hooks.example.com/abc.")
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
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // only so that the receiver can finish its reply
	if response.StatusCode/100 != 2 {
		return errs.Errorf("%s answered HTTP %d", e.name, response.StatusCode).
			WithHint("Check its URL, and that it takes this form of request.")
	}
	return nil
}

func (e endpoint) unreachable(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	hide := strings.NewReplacer(e.url.Host, "its host", e.url.Hostname(), "its host")
	cause := hide.Replace(err.Error())
	if path := e.url.RequestURI(); path != "/" { // a reply that is not HTTP is quoted, and may echo the request
		cause = strings.ReplaceAll(cause, path, "its path")
	}
	return errs.Errorf("cannot reach %s: %s", e.name, human.Line(limits.Cut(cause, limits.MaxStep))).
		WithHint("Check its URL and the network.")
}

// signingKey reads a secret as the Standard Webhooks libraries do, so that both ends have the same key.
func signingKey(secret string) ([]byte, error) {
	const minBytes = 24
	if secret = strings.TrimSpace(secret); secret == "" {
		return nil, nil
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) < minBytes {
		return nil, errs.Invalidf("LUBDUB_WEBHOOK_SECRET is not whsec_ followed by at least %d bytes in base64", minBytes).
			WithHint("Make one with: echo whsec_$(openssl rand -base64 32)")
	}
	return key, nil
}

// headers returns those of the Standard Webhooks specification. Each try has a new timestamp and signature.
func headers(key []byte, id string, now time.Time, body []byte) http.Header {
	timestamp := strconv.FormatInt(now.Unix(), 10)
	header := http.Header{"Content-Type": {"application/json"}, "Webhook-Id": {id}, "Webhook-Timestamp": {timestamp}}
	if key != nil {
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
		header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	return header
}
