package fleetfile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

const indentStep = "  "

var (
	plainText = regexp.MustCompile(`^\pL[\pL\d_./-]*$|^([\d.]+([nµm]?s|m|h))+$`)
	// Some YAML reader takes each of these for a boolean or for nothing.
	reservedWord = regexp.MustCompile(`^(?i:null|true|false|yes|no|on|off|y|n)$`)
)

// YAML writes p as a fleet file that Parse reads back to an equal policy.
func YAML(p *policy.Policy) []byte {
	var agents strings.Builder
	for _, name := range slices.Sorted(maps.Keys(p.Agents)) {
		agent := p.Agents[name]
		agents.WriteString(block(indentStep, name, lines(indentStep+indentStep, agent.Settings())))
	}
	return []byte(block("", policy.PolicyKey, lines(indentStep, p.Settings())) + block("", policy.AgentsKey, agents.String()))
}

func block(indent, key, body string) string {
	if body == "" {
		return indent + quote(key) + ": {}\n"
	}
	return indent + quote(key) + ":\n" + body
}

func lines(indent string, settings []policy.Setting) string {
	var out strings.Builder
	for _, setting := range settings {
		if setting.Nested != nil {
			if body := lines(indent+indentStep, setting.Nested); body != "" {
				out.WriteString(block(indent, setting.Key, body))
			}
		} else if value := setting.Get(); value != nil {
			fmt.Fprintf(&out, "%s%s: %s\n", indent, setting.Key, format(value))
		}
	}
	return out.String()
}

func format(value any) string {
	switch value := value.(type) {
	case string:
		return quote(value)
	case []string:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = quote(item)
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	return fmt.Sprint(value)
}

// quote relies on YAML having all the escapes that Go writes for valid UTF-8.
func quote(text string) string {
	if plainText.MatchString(text) && !reservedWord.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}
