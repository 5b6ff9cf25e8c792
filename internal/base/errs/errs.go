// Package errs has lubdub's one error type: a kind to test for, a message, and a hint for a person.
package errs

import (
	"errors"
	"fmt"
)

// ErrInvalid is the kind of input that no retry will make acceptable.
var ErrInvalid = errors.New("invalid input")

// Error matches its kind under errors.Is, and reads as its message alone.
type Error struct {
	kind    error
	message error
	hint    string
}

// New returns an error of a kind. Its message can wrap others, as with fmt.Errorf.
func New(kind error, format string, args ...any) *Error {
	return &Error{kind: kind, message: fmt.Errorf(format, args...)}
}

// Errorf returns an error of no kind of its own.
func Errorf(format string, args ...any) *Error { return New(nil, format, args...) }

// Invalidf returns an error of the kind ErrInvalid.
func Invalidf(format string, args ...any) *Error { return New(ErrInvalid, format, args...) }

// WithHint adds the next step, as a sentence. A library's hint names no flags: it cannot know the program.
func (e *Error) WithHint(format string, args ...any) error {
	return &Error{kind: e.kind, message: e.message, hint: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.message.Error() }
func (e *Error) Unwrap() error { return e.message }

// Is reports whether target is the error's kind.
func (e *Error) Is(target error) bool { return target == e.kind }

// Hint returns the outermost hint in err's chain, or "".
func Hint(err error) string {
	e, ok := errors.AsType[*Error](err)
	switch {
	case !ok:
		return ""
	case e.hint != "":
		return e.hint
	default:
		return Hint(e.message)
	}
}

// Text returns err for a person: its message, and its hint on a line of its own.
func Text(err error) string {
	if hint := Hint(err); hint != "" {
		return err.Error() + "\n" + hint
	}
	return err.Error()
}
