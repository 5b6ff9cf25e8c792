package input

import (
	"context"
	"io"
	"net/http"

	"github.com/lubdub-go/lubdub/internal/errs"
)

// The bounds of a request's body.
const (
	MaxBody    = 8 << 20 // 1 MiB of text, with every byte escaped
	maxMembers = 10_000  // of one list or object
	maxValues  = 100_000
	maxDepth   = 16

	largeBody   = 128 << 10
	largeAtOnce = 2
)

// Shape refuses JSON that would take far more memory to decode than it has bytes. Syntax is left to the decoder.
func Shape(data []byte) error {
	var commas [maxDepth + 1]int
	depth, values, inString := 0, 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '[' || c == '{':
			if depth++; depth > maxDepth {
				return errs.Invalidf("the body is nested more than %d deep", maxDepth)
			}
			commas[depth] = 0
			values++
		case c == ']' || c == '}':
			depth = max(depth-1, 0)
		case c == ',':
			if commas[depth]++; commas[depth] == maxMembers {
				return errs.Invalidf("a list or object has more than %d members: send it in parts", maxMembers)
			}
			values++
		}
		if values > maxValues {
			return errs.Invalidf("the body has more than %d values: send it in parts", maxValues)
		}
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
	ctx       context.Context //nolint:containedctx // Read takes none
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
