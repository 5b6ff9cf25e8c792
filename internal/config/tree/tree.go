// Package tree holds a parsed configuration file whose values know their lines,
// and reads JSON and JSON5 into that form.
//
// The parser is our own because the JSON5 libraries for Go lose lines, key order
// and repeated keys, and refuse valid files, such as one with a URL in a doc comment.
// Its errors never quote the text, which may hold secrets.
package tree

import (
	"fmt"

	"github.com/lubdub-go/lubdub/internal/base/errs"
)

// The limits on one file.
const (
	MaxDepth  = 100
	MaxValues = 1_000_000
)

// Kind is the type of a value.
type Kind uint8

// The kinds of value.
const (
	Null    Kind = iota
	Literal      // a number or a boolean, as written
	String
	List
	Object
)

// Node is one value. Objects keep their members in order, repeated keys included.
type Node struct {
	Position // for a member of an object, that of its key
	Kind     Kind
	Key      string
	Text     string
	Children []*Node
}

// Member returns the last member of an object that has this key, as JavaScript
// would. It returns nil if there is none, or if n is nil.
func (n *Node) Member(key string) *Node {
	if n == nil || n.Kind != Object {
		return nil
	}
	for i := len(n.Children) - 1; i >= 0; i-- {
		if n.Children[i].Key == key {
			return n.Children[i]
		}
	}
	return nil
}

// Position is a place in a file. File is empty where the caller names it.
type Position struct {
	File string
	Line int
}

// Errorf returns an error that starts with the position and matches errs.ErrInvalid.
func (p Position) Errorf(format string, args ...any) error {
	place := fmt.Sprintf("line %d", p.Line)
	if p.File != "" {
		place = p.File + ": " + place
	}
	return errs.Invalidf("%s: %w", place, fmt.Errorf(format, args...))
}

// TooDeep is the error for a value below MaxDepth.
func (p Position) TooDeep() error {
	return p.Errorf("values nest more than %d levels deep; check the brackets", MaxDepth)
}

// TooMany is the error for a value beyond MaxValues.
func (p Position) TooMany() error {
	return p.Errorf("the file has more than %d values; check that it is the right file", MaxValues)
}
