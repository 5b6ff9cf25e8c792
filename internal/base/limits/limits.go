// Package limits says which names and texts lubdub accepts.
package limits

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lubdub-go/lubdub/internal/base/errs"
)

// Sizes in bytes.
const (
	MaxName       = 200      // agent, model, project, check, instance and task ids
	MaxStep       = 1 << 10  // a step's label
	MaxOutput     = 4 << 10  // the end of an attempt's output that is kept
	MaxError      = 16 << 10 // longer error messages are cut, not refused
	MaxCheckpoint = 64 << 10 // has to fit in an environment variable
	MaxText       = 1 << 20  // a task's description or result
)

// Pool is the queue of tasks that any agent may take. No agent has this name.
const Pool = "any"

// Name checks a name or an id; what says which kind, for the message.
func Name(what, name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errs.Invalidf("the %s is empty", what)
	case len(name) > MaxName:
		return errs.Invalidf("the %s %.40q… has %d bytes; the limit is %d", what, name, len(name), MaxName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, isInvisible):
		return errs.Invalidf("the %s %q has an invisible or invalid character; remove it", what, name)
	case strings.TrimSpace(name) != name:
		return errs.Invalidf("the %s %q starts or ends with a space; remove it", what, name)
	}
	return nil
}

// OptionalName is Name for a value that may be left out.
func OptionalName(what, name string) error {
	if name == "" {
		return nil
	}
	return Name(what, name)
}

// AgentName checks an agent's name, which also has to survive a comma-separated list.
func AgentName(name string) error {
	switch {
	case strings.EqualFold(name, Pool):
		return errs.Invalidf("%q stands for the shared pool; give the agent another name", name)
	case len(name) <= MaxName && strings.Contains(name, ","):
		return errs.Invalidf("the agent name %q has a comma; name one agent", name)
	}
	return Name("agent name", name)
}

// Text checks free text, which is stored as it is or not at all.
func Text(what, text string, limit int) error {
	if len(text) > limit {
		return errs.Invalidf("the %s has %d bytes; the limit is %d: store it elsewhere and pass a reference",
			what, len(text), limit)
	}
	if !utf8.ValidString(text) {
		return errs.Invalidf("the %s is not UTF-8 text: encode it, for example in base64", what)
	}
	return nil
}

// Checkpoint is Text for a checkpoint, which also has to survive in an environment variable.
func Checkpoint(text string) error {
	if strings.ContainsRune(text, 0) {
		return errs.Invalidf("the checkpoint has a NUL byte: encode it, for example in base64")
	}
	return Text("checkpoint", text, MaxCheckpoint)
}

// Cut shortens text to at most limit bytes, and marks the cut.
func Cut(text string, limit int) string {
	const mark = "…"
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(mark)], "") + mark
}

// Tail returns the end of text, in at most limit bytes of valid UTF-8, and marks the cut.
func Tail(text string, limit int) string {
	const mark = "…"
	if text = strings.ToValidUTF8(text, "\uFFFD"); len(text) <= limit {
		return text
	}
	return mark + strings.ToValidUTF8(text[len(text)-limit+len(mark):], "")
}

// Ends shortens text to at most limit bytes by cutting out its middle: a traceback has its cause last.
func Ends(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit/4], "") + Tail(text[limit/4:], limit-limit/4)
}

func isInvisible(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\uFEFF' || r == '\u200B'
}
