package activity

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"
)

// request is what is kept of a tool's name and arguments. Its zero value has nothing to compare.
type request struct {
	exact uint64
	// shape leaves the numbers out, and numbers has the first few of them.
	shape   uint64
	numbers []uint64
	// mayWait means that it says sleep, wait or watch, or is only a digest.
	mayWait bool
	// digested means that a result with neither text nor digest is an empty one.
	digested bool
}

// response is what is kept of a tool's result. It has no hash if it could not be read.
type response struct {
	failed bool
	steady uint64 // without times, durations and ids
	shape  uint64 // of a failure: also without the numbers of its arguments
}

func (t *Tracker) hash(text string) uint64 {
	if text == "" {
		return 0
	}
	return maphash.String(t.seed, text)
}

func (t *Tracker) requestOf(tool string, r Report) request {
	const maxNumbers = 8
	if len(r.Arguments) == 0 || string(r.Arguments) == "null" {
		if r.Digest == "" || r.Event != EventTool {
			return request{}
		}
		exact := t.hash(tool + "\x00" + r.Digest)
		return request{exact: exact, shape: exact, mayWait: true, digested: true}
	}
	text := tool + "\x00" + canonical(r.Arguments)
	req := request{exact: t.hash(text), mayWait: saysWait(text)}
	req.shape = t.hashWithout(text, func(i int) (int, bool) {
		length := leading(text[i:], isDigit)
		if length > 0 && len(req.numbers) < maxNumbers {
			req.numbers = append(req.numbers, t.hash(text[i:i+length]))
		}
		return max(length, 1), length > 0
	})
	return req
}

func (t *Tracker) responseOf(req request, r Report, now time.Time) response {
	res := response{failed: r.Outcome == OutcomeError}
	text := r.Error
	switch {
	case r.Text != nil:
		text = *r.Text
	case r.Digest != "" || req.digested:
		res.steady = t.hash("digest " + r.Digest)
		res.shape = res.steady
		return res
	case text == "":
		return res
	}
	noise := noiseIn(text, now, res.failed)
	res.steady = t.hashWithout(text, noise.at)
	if res.failed {
		res.shape = t.hashWithout(text, func(i int) (int, bool) {
			length, omit := noise.at(i)
			return length, omit || isDigit(text[i]) && slices.Contains(req.numbers, t.hash(text[i:i+length]))
		})
	}
	return res
}

// hashWithout hashes a text with one mark in place of each run of pieces that next omits.
func (t *Tracker) hashWithout(text string, next func(i int) (length int, omit bool)) uint64 {
	var h maphash.Hash
	h.SetSeed(t.seed)
	kept := 0
	for i := 0; i < len(text); {
		length, omit := next(i)
		if omit {
			if kept < i || i == 0 {
				_, _ = h.WriteString(text[kept:i])
				_ = h.WriteByte(0)
			}
			kept = i + length
		}
		i += length
	}
	_, _ = h.WriteString(text[kept:])
	return h.Sum64()
}

// canonical writes arguments so that the order of keys, spacing and escapes make no difference.
// Those that a client should have cut are left as they are, since decoding multiplies their size.
func canonical(arguments json.RawMessage) string {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(arguments))
	decoder.UseNumber()
	if len(arguments) > 2*MaxText || decoder.Decode(&value) != nil {
		return string(arguments)
	}
	return string(appendValue(make([]byte, 0, len(arguments)), value))
}

// appendValue marks the structure with bytes that decoded text never has.
func appendValue(out []byte, value any) []byte {
	const object, list, end = 0xFD, 0xFE, 0xFF
	switch value := value.(type) {
	case map[string]any:
		out = append(out, object)
		for _, key := range slices.Sorted(maps.Keys(value)) {
			out = appendValue(appendValue(out, key), value[key])
		}
	case []any:
		out = append(out, list)
		for _, item := range value {
			out = appendValue(out, item)
		}
	case string:
		out = append(append(out, '"'), value...)
	default:
		literal, _ := json.Marshal(value) // a number, a boolean or null
		out = append(out, literal...)
	}
	return append(out, end)
}

// saysWait looks for a word that starts with sleep, wait or watch, also inside a camelCase name.
func saysWait(text string) bool {
	for i := range len(text) {
		startsWord := i == 0 || !isLetter(text[i-1]) || isUpper(text[i]) && !isUpper(text[i-1])
		if !startsWord || !isLetter(text[i]) {
			continue
		}
		for _, word := range [...]string{"sleep", "wait", "watch"} {
			if strings.EqualFold(text[i:min(i+len(word), len(text))], word) {
				return true
			}
		}
	}
	return false
}
