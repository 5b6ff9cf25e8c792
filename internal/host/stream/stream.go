// Package stream reads what coding agents say of themselves, as the reports of a turn. It does no I/O of its own.
//
// To add a CLI, write a function that turns one of its lines into calls on a [Run], and list it in [Formats].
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
	// opens recognises a stream's first line.
	opens func(line []byte) bool
	read  func(run *Run, line []byte)
}

// Formats lists the streams that can be read.
func Formats() []Format { return []Format{claude(), codex()} }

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

// Write takes the next part of the stream. It never fails.
func (r *Run) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		r.overlong = r.overlong || len(r.line)+len(part) > maxLine
		if !r.overlong {
			r.line = append(r.line, part...)
		}
		if bytes.HasSuffix(part, []byte("\n")) {
			r.endLine()
		}
	}
	return len(data), nil
}

func (r *Run) endLine() {
	line := bytes.TrimSpace(bytes.TrimPrefix(r.line, []byte("\uFEFF")))
	switch {
	case r.overlong:
		r.skipped()
	case len(line) == 0:
	case line[0] == '{' && json.Valid(line):
		r.format.read(r, line)
	default: // from a script around the CLI, perhaps
		r.said(string(line))
	}
	r.line, r.overlong = r.line[:0], false
}

// decode leaves out the members that have another type than expected: a CLI's next release may change any.
func decode[T any](data []byte) (value T, ok bool) {
	err := json.Unmarshal(data, &value)
	_, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	return value, err == nil || mistyped
}
