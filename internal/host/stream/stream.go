// Package stream reads what coding agents say of themselves, as the reports of their turns. It tells, and the host judges.
//
// To add a CLI, write a reader that turns its lines into calls on a [Run], and list it in [Formats].
package stream

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
)

// Format is one CLI's stream of events, with a JSON object on each line.
type Format struct {
	Name string
	// Command prints such a stream.
	Command string
	// Env has the variables that the CLI needs to show all of its work. The user's own values win.
	Env []string
	// Hooks says that the CLI can load a plugin that asks for nudges.
	Hooks bool

	// opens recognises a stream's first line.
	opens     func(line []byte) bool
	complete  func(argv []string) ([]string, error)
	newReader func(*Run) reader
}

// reader is what one CLI adds to a Run.
type reader interface {
	read(line []byte)
	// catchUp reads what the CLI has recorded outside its stream.
	catchUp()
}

// Formats lists the streams that can be read.
func Formats() []Format { return []Format{claudeFormat(), codexFormat()} }

// Names lists the names of the Formats.
func Names() (names []string) {
	for _, format := range Formats() {
		names = append(names, format.Name)
	}
	return names
}

// Named returns a Format.
func Named(name string) (*Format, error) {
	if i := slices.Index(Names(), human.Tidy(name)); i >= 0 {
		return &Formats()[i], nil
	}
	return nil, errs.Invalidf("%.64q is not a known stream; use one of %s", name, human.Join(Names()))
}

// Recognise returns the Format that output begins in, or nil.
func Recognise(output []byte) *Format {
	first, _, _ := bytes.Cut(output, []byte("\n"))
	for _, format := range Formats() {
		if format.opens(first) {
			return &format
		}
	}
	return nil
}

// maxLine has room for the largest result with every byte escaped. A longer line is skipped.
const maxLine = 8 << 20

// lines splits what is written to it, in bounded memory. The line that it passes on is nil if it was too long.
type lines struct {
	each     func(line []byte)
	line     []byte
	overlong bool
}

func (l *lines) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		l.overlong = l.overlong || len(l.line)+len(part) > maxLine
		if !l.overlong {
			l.line = append(l.line, part...)
		}
		if bytes.HasSuffix(part, []byte("\n")) {
			l.flush()
		}
	}
	return len(data), nil
}

func (l *lines) flush() {
	if line := bytes.TrimSpace(bytes.TrimPrefix(l.line, []byte("\uFEFF"))); l.overlong {
		l.each(nil)
	} else if len(line) > 0 {
		l.each(line)
	}
	l.line, l.overlong = l.line[:0], false
}

// decode leaves out the members that have another type than expected: a CLI's next release may change any.
func decode[T any](data []byte) (value T, ok bool) {
	err := json.Unmarshal(data, &value)
	_, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	return value, err == nil || mistyped
}

// list is the first members of a JSON array. All of a line's worth of "{}," would take gigabytes.
type list[T any] []T

func (l *list[T]) UnmarshalJSON(data []byte) error {
	members, _ := decode[[maxOpen]json.RawMessage](data)
	for _, member := range members {
		if member != nil {
			value, _ := decode[T](member)
			*l = append(*l, value)
		}
	}
	return nil
}

// textOf returns a JSON string's text, and any other value as it is written.
func textOf(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
