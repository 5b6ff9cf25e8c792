package proxy

import (
	"cmp"
	"net"
	"slices"
)

// edit puts text in place of a span of a request's body. All other bytes stay as they are.
type edit struct {
	from, to int
	text     string
}

func (r *request) replace(v value, text string) *edit {
	end := v.endIn(r.body)
	return &edit{end - len(v), end, text}
}

// addTo adds to the end of a string, an array or an object.
func (r *request) addTo(v value, text string) *edit {
	if !v.is('"') && !v.isEmpty() {
		text = "," + text
	}
	end := v.endIn(r.body) - 1
	return &edit{end, end, text}
}

// nudge adds a text to the last result of a message, or else to what it says. It returns nil if there is no place for one.
func (r *request) nudge(index int, text string) *edit {
	m := r.message(index)
	content := m.said
	if len(m.results) > 0 {
		content = m.results[len(m.results)-1].content
	}
	// A list of one text has to come out as that text does: clients switch between the two, and the vendor's cache would miss.
	for part := range content.items() {
		if said := part.get("text"); said.is('"') {
			content = said
		}
	}
	switch {
	case content.is('"'):
		quoted := encode("\n\n" + text)
		return r.addTo(content, string(quoted[1:len(quoted)-1]))
	case content.is('[') && r.api.textPart != "":
		return r.addTo(content, string(encode(object{"type": r.api.textPart, "text": text})))
	case content.is('{') && r.api == &gemini:
		return r.addTo(content, `"lubdub":`+string(encode(text)))
	}
	return nil
}

// nudgeTarget returns the last message that has a result, or else the last one. It returns -1 if the history has
// signed thinking, since Anthropic refuses such a history once it has changed.
func (r *request) nudgeTarget(added []message) int {
	if r.signed {
		return -1
	}
	for i, m := range slices.Backward(added) {
		if len(m.results) > 0 {
			return len(r.messages) - len(added) + i
		}
	}
	return len(r.messages) - 1
}

// edited returns the body in pieces, without a copy. Edits may be nil.
func edited(body []byte, edits ...*edit) (pieces net.Buffers) {
	edits = slices.DeleteFunc(slices.Clone(edits), func(e *edit) bool { return e == nil })
	slices.SortFunc(edits, func(a, b *edit) int { return cmp.Compare(a.from, b.from) })
	done := 0
	for _, e := range edits {
		pieces, done = append(pieces, body[done:e.from], []byte(e.text)), e.to
	}
	return append(pieces, body[done:])
}
