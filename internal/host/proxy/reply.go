package proxy

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	maxCalls = 64 // of one reply; a host follows no more
	// newCall is the position of a call that comes whole.
	newCall = -1
)

// reply is what a model has said so far.
type reply struct {
	id    string
	calls []*toolCall
	usage fleet.Usage
	size  int // of its output, in bytes

	// These are new since the last report.
	text  excerpt
	alive bool // the model has produced something; keep-alives do not count

	// These describe the last event. problem is a slice of it.
	problem         value
	onlyUsage, done bool
}

type toolCall struct {
	position  int64
	id, name  string
	arguments excerpt
}

// produce counts output that is no prose.
func (r *reply) produce(v value) {
	if v.exists() && len(v) > len(`""`) {
		r.alive, r.size = true, r.size+len(v)-len(`""`)
	}
}

func (r *reply) say(v value) {
	r.produce(v)
	r.text.add(v.bytes())
}

// call adds to the tool call at a position. A name begins a new one, also where a vendor gives all the same position.
func (r *reply) call(position int64, id, name, arguments value) {
	r.produce(arguments)
	var call *toolCall
	for _, known := range r.calls {
		if known.position == position && position != newCall && (id.string() == "" || id.string() == known.id) {
			call = known
		}
	}
	if call == nil && name.string() != "" && len(r.calls) < maxCalls {
		call = &toolCall{position: position, id: id.string(), name: limits.Cut(name.string(), limits.MaxName)}
		r.calls, r.alive = append(r.calls, call), true
	}
	if call != nil {
		call.arguments.addValue(arguments)
	}
}

// final returns the call by which the reply gives its answer, if it has one.
func (r *reply) final(forced string) *toolCall {
	if i := slices.IndexFunc(r.calls, func(c *toolCall) bool { return c.name == forced || isFinal(c.name) }); i >= 0 {
		return r.calls[i]
	}
	return nil
}

// excerpt is the start of a text, with a hash in place of the rest, as a report carries it.
type excerpt struct {
	start []byte
	rest  *maphash.Hash
}

func (e *excerpt) add(text []byte) {
	const hashRoom = 32
	kept := min(len(text), activity.MaxText-hashRoom-len(e.start))
	if e.start = append(e.start, text[:kept]...); kept == len(text) {
		return
	}
	if e.rest == nil {
		e.rest = &maphash.Hash{}
		e.rest.SetSeed(seed)
	}
	_, _ = e.rest.Write(text[kept:]) // it never fails
}

// addValue adds a string's content, or any other value as JSON.
func (e *excerpt) addValue(v value) {
	if v.is('"') {
		e.add(v.bytes())
	} else if v.exists() {
		e.add(v)
	}
}

// addContent adds a message's content: the text of each part that has one, and the others whole.
func (e *excerpt) addContent(v value) {
	if !v.is('[') {
		e.addValue(v)
	}
	for part := range v.items() {
		e.addValue(part.get("text").or(part))
	}
}

func (e *excerpt) String() string {
	if e.rest == nil {
		return string(e.start)
	}
	return fmt.Sprintf("%s %016x", e.start, e.rest.Sum64())
}

// json returns arguments as they are, or as a string if they are cut or broken.
func (e *excerpt) json() json.RawMessage {
	switch {
	case len(e.start) == 0:
		return json.RawMessage("{}")
	case e.rest == nil && json.Valid(e.start):
		return e.start
	}
	return encode(e.String())
}
