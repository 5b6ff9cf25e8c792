// Package fleetfile reads and writes the fleet file that people edit. It is
// generous about spelling and strict about meaning: whatever could be a mistake
// is refused, with its line. The keys themselves are defined in package policy.
package fleetfile

import (
	"regexp"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/config/textfile"
	"github.com/lubdub-go/lubdub/internal/config/tree"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// MaxSize is the most bytes that a fleet file may have.
const MaxSize = 16 << 20

var (
	jsonStart  = regexp.MustCompile(`^\s*(\{\s*)?(//|/\*)|^\s*\{\s*"`)
	braceStart = regexp.MustCompile(`^\s*\{`)
	codeFence  = regexp.MustCompile("(?m)^```[a-z5]* *$")
)

// Parse reads a fleet file in YAML or JSON. Its errors match errs.ErrInvalid
// and leave it to the caller to name the file.
func Parse(data []byte) (*policy.Policy, error) {
	if len(data) > MaxSize {
		return nil, errs.Invalidf("the fleet file has %d bytes; the limit is %d: check that it is the right file",
			len(data), MaxSize)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	root, err := parseTree(codeFence.ReplaceAllString(text, "")) // as pasted from Markdown
	if err != nil {
		return nil, err
	}
	if root == nil {
		// More likely a failed template than a wish to drop the stored policy.
		return nil, errs.Invalidf("the fleet file is empty; to ask for the defaults, write `policy: {}`")
	}
	return readFleet(root)
}

// parseTree keeps JSON from the YAML parser, which refuses some valid JSON and
// finds a meaning in some that is broken.
func parseTree(text string) (*tree.Node, error) {
	if isJSON := jsonStart.MatchString(text); isJSON || braceStart.MatchString(text) {
		if root, err := tree.ParseJSON5("", text); err == nil || isJSON {
			return root, err
		}
	}
	return parseYAML(text)
}
