package proxy

import (
	"bytes"
	"encoding/json"
	"iter"
	"strconv"

	"github.com/go-faster/jx"
)

// value is a piece of JSON, as a slice of the text that it was found in. What is missing, or of another type
// than its reader expects, reads as empty: vendors that copy an API differ in its details.
type value []byte

func (v value) is(first byte) bool { return len(v) > 0 && v[0] == first }
func (v value) isTrue() bool       { return string(v) == "true" }
func (v value) exists() bool       { return len(v) > 0 && v[0] != 'n' }

// equals compares with a string that needs no escapes.
func (v value) equals(word string) bool {
	return len(v) == len(word)+2 && v.is('"') && string(v[1:len(v)-1]) == word
}

// next reads one value.
func next(d *jx.Decoder) (value, error) {
	d.Next() // skips the space before it
	raw, err := d.Raw()
	return value(raw), err
}

// get follows a path of keys.
func (v value) get(path ...string) value {
	for _, key := range path {
		v = v.member(key)
	}
	return v
}

func (v value) member(key string) value {
	if !v.is('{') {
		return nil
	}
	var d jx.Decoder
	d.ResetBytes(v)
	members, err := d.ObjIter()
	for err == nil && members.Next() {
		var found value
		if found, err = next(&d); string(members.Key()) == key {
			return found
		}
	}
	return nil
}

// or returns v, or other if v is missing.
func (v value) or(other value) value {
	if v.exists() {
		return v
	}
	return other
}

// items yields the elements of an array.
func (v value) items() iter.Seq[value] {
	return func(yield func(value) bool) {
		if !v.is('[') {
			return
		}
		d := jx.DecodeBytes(v)
		elements, err := d.ArrIter()
		for err == nil && elements.Next() {
			var item value
			if item, err = next(d); err == nil && !yield(item) {
				return
			}
		}
	}
}

func (v value) first() value {
	for item := range v.items() {
		return item
	}
	return nil
}

// bytes returns a string's content, which may be a slice of v.
func (v value) bytes() []byte {
	if !v.is('"') {
		return nil
	}
	var d jx.Decoder
	d.ResetBytes(v)
	text, _ := d.StrBytes() // nil if it is broken
	return text
}

func (v value) string() string { return string(v.bytes()) }

// number is 0 for what is negative, or too large to be a count or a price.
func (v value) number() float64 {
	if len(v) == 0 {
		return 0
	}
	if n, err := strconv.ParseFloat(string(v), 64); err == nil && n > 0 && n < 1<<32 {
		return n
	}
	return 0
}

func (v value) count() int64 { return int64(v.number()) }

// isEmpty reports whether an object or an array has nothing in it.
func (v value) isEmpty() bool { return len(v) < 2 || len(bytes.TrimSpace(v[1:len(v)-1])) == 0 }

// endIn returns where v ends in the text that it was found in.
func (v value) endIn(text []byte) int { return cap(text) - cap(v) + len(v) }

type object = map[string]any

// encode is for this package's own values, which always have an encoding.
func encode(v any) []byte {
	text, _ := json.Marshal(v)
	return text
}
