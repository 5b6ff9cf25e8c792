package proxy

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// watch returns a response's body, read as it passes.
func (c *call) watch(response *http.Response) io.ReadCloser {
	held := buffer{room: replyRoom}
	if response.StatusCode != http.StatusOK || !isStream(response) || response.Header.Get("Content-Encoding") != "" {
		return &wholeBody{ReadCloser: response.Body, call: c, response: response, left: response.ContentLength, copied: held}
	}
	response.Header.Del("Content-Length") // an event may be hidden, or added
	response.ContentLength = -1
	return &streamBody{ReadCloser: response.Body, call: c, partial: held}
}

func isStream(response *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream")
}

// wholeBody passes bytes on as they come, and reads a copy of them at the end.
type wholeBody struct {
	io.ReadCloser
	call     *call
	response *http.Response
	left     int64 // negative if the length is unknown
	copied   buffer
	tooLarge bool
}

func (b *wholeBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.tooLarge = b.tooLarge || !b.copied.add(p[:n]); b.tooLarge {
		b.copied.release()
	}
	c := b.call
	switch b.left -= int64(n); {
	case c.finished:
	case err == io.EOF || b.left == 0:
		c.finish(b.read())
		return n, io.EOF // also if this call has spent the turn's budget: only the next one is refused
	case err != nil:
		c.finish(ending{err: err, free: b.response.StatusCode >= 300})
	case len(bytes.TrimSpace(p[:n])) > 0 && b.left < 0: // some gateways send blanks to keep a connection
		c.reply.alive = true
		c.showLife()
	}
	return n, err
}

func (b *wholeBody) read() (how ending) {
	c, status, text := b.call, b.response.StatusCode, b.copied.bytes
	if b.response.Header.Get("Content-Encoding") == "gzip" {
		text = gunzip(text)
	}
	v := value(bytes.TrimSpace(text))
	c.proxy.safely(func() {
		switch {
		case status >= 400:
			v = v.first().or(v) // Google's may be in an array
			how.refused = new(refused(status, b.response.Header, v.get("error").or(v), time.Now()))
		case status >= 300:
			how.free = true
		case isStream(b.response):
			for event, rest, whole := cutEvent(text, 0); whole && how.refused == nil; event, rest, whole = cutEvent(rest, 0) {
				how.refused = c.readEvent(event)
			}
		default:
			c.api.whole(&c.reply, v)
			how.refused = c.problem()
		}
	})
	if c.reply.size == 0 && len(c.reply.calls) == 0 && how.refused == nil {
		c.reply.size = min(len(text), activity.MaxText) // for an estimate, if nothing in it could be read
	}
	return how
}

func (b *wholeBody) Close() error {
	if b.left == 0 && !b.call.finished { // nobody reads an empty body
		b.call.finish(b.read())
	}
	b.copied.release()
	return b.ReadCloser.Close()
}

// gunzip is for a server that compresses although it was asked not to. It returns what it could read.
func gunzip(packed []byte) []byte {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(reader, maxBody))
	return text
}

// problem reports an error that has come with the status 200, if one has.
func (c *call) problem() *activity.Report {
	problem := c.reply.problem
	if c.reply.problem = nil; !problem.exists() || problem.isEmpty() || problem.is('f') {
		return nil
	}
	return new(refused(0, nil, problem, time.Now()))
}

// showLife reports output, but not for each token.
func (c *call) showLife() {
	if time.Since(c.reportedAt) >= outputEvery || len(c.reply.text.start) > activity.MaxText/2 {
		c.report(c.output()...)
	}
}
