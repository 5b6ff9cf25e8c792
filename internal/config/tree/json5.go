package tree

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	literal = regexp.MustCompile(
		`^(true|false|[+-]?(Infinity|NaN|0[xX][[:xdigit:]]+|((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?))$`)
	identifier = regexp.MustCompile(`^[\pL\p{Nl}$_][\pL\p{Nl}$_\p{Mn}\p{Mc}\p{Nd}\p{Pc}\x{200C}\x{200D}]*$`)
)

// ParseJSON5 reads text whose lines end with "\n". Positions name file.
func ParseJSON5(file, text string) (*Node, error) {
	p := &parser{Position: Position{File: file, Line: 1}, rest: text}
	if p.skipBlanks(); p.rest == "" {
		return nil, p.Errorf("the file is empty; check that it is the right file")
	}
	root, err := p.value(0)
	if err != nil {
		return nil, err
	}
	if p.skipBlanks(); p.rest != "" {
		return nil, p.expected("the end of the file")
	}
	return root, nil
}

type parser struct {
	Position
	rest   string
	values int
}

func (p *parser) value(depth int) (*Node, error) {
	p.skipBlanks()
	node := &Node{Position: p.Position}
	var err error
	switch p.values++; {
	case depth > MaxDepth:
		err = p.TooDeep()
	case p.values > MaxValues:
		err = p.TooMany()
	case p.take("{"):
		node.Kind = Object
		node.Children, err = p.children("}", depth+1, p.member)
	case p.take("["):
		node.Kind = List
		node.Children, err = p.children("]", depth+1, p.value)
	case p.atQuote():
		node.Kind = String
		node.Text, err = p.quoted()
	default:
		word := p.word()
		if literal.MatchString(word) {
			node.Kind, node.Text = Literal, word
		} else if word != "null" {
			return nil, p.expected("a value, with text in straight quotes")
		}
		p.advance(len(word))
	}
	return node, err
}

func (p *parser) children(closer string, depth int, parse func(depth int) (*Node, error)) ([]*Node, error) {
	var children []*Node
	for !p.take(closer) {
		child, err := parse(depth)
		if err != nil {
			return nil, err
		}
		children = append(children, child)
		if !p.take(",") && !strings.HasPrefix(p.rest, closer) {
			return nil, p.expected("a comma or " + closer)
		}
	}
	return children, nil
}

func (p *parser) member(depth int) (*Node, error) {
	start := p.Position
	key, err := p.key()
	if err != nil {
		return nil, err
	}
	if !p.take(":") {
		return nil, p.expected("a colon after the key, or straight quotes around it")
	}
	node, err := p.value(depth)
	if err != nil {
		return nil, err
	}
	node.Position, node.Key = start, key
	return node, nil
}

func (p *parser) key() (string, error) {
	if p.atQuote() {
		return p.quoted()
	}
	word := p.word()
	key, ok := unescape(word)
	if !ok || !identifier.MatchString(key) {
		return "", p.expected("a key, in straight quotes unless it is a plain word")
	}
	p.advance(len(word))
	return key, nil
}

func (p *parser) quoted() (string, error) {
	for i := 1; i < len(p.rest) && p.rest[i] != '\n'; i++ {
		switch p.rest[i] {
		case '\\':
			i++
		case p.rest[0]:
			text, ok := unescape(p.rest[1:i])
			if !ok {
				return "", p.Errorf(`a string has a broken escape; write a backslash as \\`)
			}
			p.advance(i + 1)
			return text, nil
		}
	}
	return "", p.Errorf("a string does not end on its line; add the closing quote")
}

func (p *parser) atQuote() bool { return p.rest != "" && (p.rest[0] == '"' || p.rest[0] == '\'') }

// word returns the unquoted text that comes next, without consuming it.
func (p *parser) word() string {
	end := strings.IndexFunc(p.rest, func(r rune) bool { return isBlank(r) || strings.ContainsRune(`{}[]:,/"'`, r) })
	if end < 0 {
		return p.rest
	}
	return p.rest[:end]
}

// take skips blanks, then consumes mark if that comes next.
func (p *parser) take(mark string) bool {
	p.skipBlanks()
	var found bool
	p.rest, found = strings.CutPrefix(p.rest, mark)
	return found
}

// skipBlanks stops at a comment that never ends, for expected to report.
func (p *parser) skipBlanks() {
	for {
		p.advance(len(p.rest) - len(strings.TrimLeftFunc(p.rest, isBlank)))
		switch {
		case strings.HasPrefix(p.rest, "//"):
			end := strings.IndexAny(p.rest, "\n\u2028\u2029")
			if end < 0 {
				end = len(p.rest)
			}
			p.advance(end)
		case strings.HasPrefix(p.rest, "/*") && strings.Contains(p.rest[2:], "*/"):
			p.advance(strings.Index(p.rest[2:], "*/") + len("/**/"))
		default:
			return
		}
	}
}

func (p *parser) advance(bytes int) {
	p.Line += strings.Count(p.rest[:bytes], "\n")
	p.rest = p.rest[bytes:]
}

func (p *parser) expected(what string) error {
	switch {
	case p.rest == "":
		return p.Errorf("the file ends too early; expected %s", what)
	case strings.HasPrefix(p.rest, "/*"):
		return p.Errorf("a comment never ends; close it with */")
	}
	return p.Errorf("not valid JSON; expected %s", what)
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }

func unescape(text string) (string, bool) {
	if !strings.Contains(text, `\`) {
		return text, true
	}
	var units []uint16 // UTF-16, so that two escapes can form one character
	for text != "" {
		rest, escaped := strings.CutPrefix(text, `\`)
		r, size := utf8.DecodeRuneInString(rest)
		text = rest[size:]
		switch control := strings.IndexRune("bfnrtv0", r); {
		case !escaped:
		case size == 0:
			return "", false
		case r == '\n' || r == '\u2028' || r == '\u2029':
			continue
		case control >= 0:
			r = rune("\b\f\n\r\t\v\x00"[control])
		case r == 'x' || r == 'u':
			digits := 4
			if r == 'x' {
				digits = 2
			}
			unit, err := strconv.ParseUint(text[:min(digits, len(text))], 16, 16)
			if err != nil || len(text) < digits {
				return "", false
			}
			units, text = append(units, uint16(unit)), text[digits:]
			continue
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), true
}
