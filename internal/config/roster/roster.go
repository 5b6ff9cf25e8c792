// Package roster finds out which agents a program is meant to cover: from a list
// that someone typed, or from an OpenClaw configuration. Names come back once
// each, in the order given. Errors match errs.ErrInvalid.
package roster

import (
	"slices"
	"strings"
	"unicode"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
)

const (
	separators = ",，\r\n"
	quotes     = "\"'`“”‘’\uFEFF"
)

// ParseList reads names separated by commas or line breaks. Spaces, quotes and
// brackets that a shell, an env file or a template left around them are dropped.
func ParseList(text string) ([]string, error) {
	list := unquote(text)
	if strings.HasPrefix(list, "[") && strings.HasSuffix(list, "]") {
		list = list[1 : len(list)-1]
	}
	var names []string
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		name := unquote(item)
		if name == "" {
			continue
		}
		if !strings.ContainsAny(list, separators) && (len(strings.Fields(name)) > 1 || strings.Contains(name, ";")) {
			return nil, errs.Invalidf("the agent list %.64q could be one name or several; "+
				"put commas between names, or one after a single name", name)
		}
		if err := limits.AgentName(name); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	if len(names) == 0 {
		return nil, errs.Invalidf("the agent list is empty; name at least one agent, as in main,ops")
	}
	return withoutRepeats(names), nil
}

func unquote(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(quotes, r) })
}

func withoutRepeats(names []string) []string {
	seen := make(map[string]bool, len(names))
	return slices.DeleteFunc(names, func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}
