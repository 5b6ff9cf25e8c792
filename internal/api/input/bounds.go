package input

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/lubdub-go/lubdub/internal/base/errs"
)

// The bounds of a request's body.
const (
	MaxBody    = 8 << 20 // 1 MiB of text, with every byte escaped
	maxMembers = 10_000  // of one list or object
	maxValues  = 100_000
	maxDepth   = 16
	maxWord    = 1 << 10 // a key or a number
	maxMended  = 2 << 20 // a body with broken text, each byte of which is decoded into three

	largeBody   = 128 << 10
	largeAtOnce = 2
)

// Shape refuses JSON that would take far more memory to decode than it has bytes. Syntax is left to the decoder.
func Shape(data []byte) error { return shape(data, "") }

// ShapeOfReports is Shape for a batch of reports, whose arguments are any JSON, and are decoded only if they are small.
func ShapeOfReports(data []byte) error { return shape(data, `"arguments"`) }

// shape passes over the values of the key raw.
func shape(data []byte, raw string) error {
	if len(data) > maxMended && !utf8.Valid(data) {
		return errs.Invalidf("the body is not UTF-8 text")
	}
	var commas [maxDepth + 1]int
	var depth, values, lastString, digits int
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			lastString = stringLength(data[i:])
			if i += lastString; string(data[i-lastString:i]) == raw {
				i += nestedLength(data[i:])
			}
			i--
		case '[', '{':
			depth, values = depth+1, values+1
			commas[min(depth, maxDepth)] = 0
		case ']', '}':
			depth = max(depth-1, 0)
		case ',':
			commas[depth]++
			values, digits = values+1, 0
		case ' ', '\t', '\r', '\n':
		default:
			digits++
		}
		switch {
		case depth > maxDepth:
			return errs.Invalidf("the body is nested more than %d deep", maxDepth)
		case commas[depth] == maxMembers:
			return errs.Invalidf("a list or object has more than %d members: send it in parts", maxMembers)
		case values > maxValues:
			return errs.Invalidf("the body has more than %d values: send it in parts", maxValues)
		case digits > maxWord || data[i] == ':' && lastString > maxWord:
			return errs.Invalidf("the body has a key, a number or a stretch that is not JSON of more than %d bytes", maxWord)
		}
	}
	return nil
}

// nestedLength measures a colon and the list or object after it. It is 0 if data starts with anything else.
func nestedLength(data []byte) int {
	value := bytes.TrimLeft(data, ": \t\r\n")
	if len(value) == 0 || value[0] != '[' && value[0] != '{' {
		return 0
	}
	for i, depth := len(data)-len(value), 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			i += stringLength(data[i:]) - 1
		case '[', '{':
			depth++
		case ']', '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(data)
}

// stringLength measures the JSON string that data starts with, quotes included.
func stringLength(data []byte) int {
	for i := 1; i < len(data); i++ {
		switch data[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(data)
}

// FleetFile refuses a fleet file that would take too much of a server's memory to parse, whether it is YAML or JSON.
func FleetFile(data []byte) error {
	const most = 120_000
	marks := 0
	for _, mark := range []byte(",:?-[{\n") { // every value needs one
		marks += bytes.Count(data, []byte{mark})
	}
	if max(marks, bytes.Count(data, []byte("\r"))) > most {
		return errs.Invalidf("the fleet file has more than %d lines and separators, which is too many for a request", most).
			WithHint("Apply it with `lubdub apply`.")
	}
	return nil
}

// Turnstile lets only a few requests with large bodies in at once, so that many cannot add up. Small ones never wait.
type Turnstile chan struct{}

// NewTurnstile returns an empty Turnstile.
func NewTurnstile() Turnstile { return make(Turnstile, largeAtOnce) }

// Admit makes reads of r's body wait for their turn once it proves large. Call leave when r has been answered.
func (t Turnstile) Admit(r *http.Request) (leave func()) {
	body := &admitted{ReadCloser: r.Body, turnstile: t, ctx: r.Context()}
	r.Body = body
	return func() {
		if body.inside {
			<-t
		}
	}
}

type admitted struct {
	io.ReadCloser
	turnstile Turnstile
	ctx       context.Context // Read takes none
	read      int
	inside    bool
}

func (a *admitted) Read(into []byte) (int, error) {
	if a.read > largeBody && !a.inside {
		select {
		case a.turnstile <- struct{}{}:
			a.inside = true
		case <-a.ctx.Done():
			return 0, a.ctx.Err()
		}
	}
	n, err := a.ReadCloser.Read(into)
	a.read += n
	return n, err
}
