// Package input refuses requests that net/http or encoding/json would take for
// other requests. A value that is given but empty would read as left out, which
// widens a filter, and bytes that are not text would be replaced.
package input

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/lubdub-go/lubdub/internal/base/errs"
)

// Query refuses a query with a parameter that is garbled, repeated or empty.
func Query(r *http.Request) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return errs.Invalidf("the query cannot be read: %.100s", err.Error())
	}
	for key, values := range query {
		switch {
		case len(values) > 1:
			return errs.Invalidf("the parameter %.64q is repeated", key).WithHint("Give it once; separate agents with commas.")
		case strings.TrimSpace(values[0]) == "":
			return errs.Invalidf("the parameter %.64q is empty", key).WithHint("Give it a value, or leave it out.")
		}
	}
	return nil
}

var (
	// errorTexts may be mended: refusing one would lose the news of a failure.
	errorTexts = []string{"error", "detail"}
	// freeTexts select nothing, so they may be empty in any body.
	freeTexts = append([]string{"result", "step", "checkpoint", "doing"}, errorTexts...)
)

// Body checks the members of the JSON object that is to be decoded into a struct.
// None may hold broken text. None may be null or blank, unless it is free text
// or its field has the tag `empty:"ok"`. Syntax is left to the decoder.
func Body(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return nil
	}
	mayBeEmpty := append(taggedEmpty(into), freeTexts...)
	var value json.RawMessage
	for {
		token, _ := decoder.Token()
		key, isKey := token.(string)
		if !isKey || decoder.Decode(&value) != nil {
			return nil //nolint:nilerr // the decoder words it better
		}
		switch {
		case !slices.Contains(errorTexts, key) && !IsText(value):
			return errs.Invalidf("the value of %.64q is not UTF-8 text: encode it, for example in base64", key)
		case !slices.Contains(mayBeEmpty, key) && isBlank(value):
			return errs.Invalidf("the value of %.64q is empty: give one, or leave the key out", key)
		}
	}
}

func taggedEmpty(into any) (keys []string) {
	kind := reflect.TypeOf(into)
	for kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	if kind.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(kind) {
		if field.Tag.Get("empty") == "ok" {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			keys = append(keys, key)
		}
	}
	return keys
}

func isBlank(value json.RawMessage) bool {
	var text string // null leaves it empty
	return (value[0] == '"' || value[0] == 'n') && json.Unmarshal(value, &text) == nil && strings.TrimSpace(text) == ""
}

// IsText reports whether valid JSON is UTF-8, and escapes no half of a surrogate pair alone.
func IsText(value []byte) bool {
	const escapeSize = len(`\u0000`)
	unitAt := func(i int) rune {
		if !bytes.HasPrefix(value[i:], []byte(`\u`)) {
			return 0
		}
		unit, _ := strconv.ParseUint(string(value[i+2:i+escapeSize]), 16, 16)
		return rune(unit)
	}
	for i := 0; i < len(value); i++ {
		switch {
		case value[i] != '\\':
		case !utf16.IsSurrogate(unitAt(i)):
			i++ // the escaped character may be a backslash
		case utf16.DecodeRune(unitAt(i), unitAt(i+escapeSize)) == utf8.RuneError:
			return false
		default:
			i += 2*escapeSize - 1
		}
	}
	return utf8.Valid(value)
}
