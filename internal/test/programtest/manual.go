package programtest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")

// Page returns the text of a file that is named from the top of the checkout.
func Page(t testing.TB, page string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(Root(), page))
	require.NoError(t, err)
	return string(content)
}

// Blocks returns a page's code blocks in some languages or, given none, all of them.
func Blocks(t testing.TB, page string, languages ...string) (blocks []string) {
	t.Helper()
	for _, match := range fenced.FindAllStringSubmatch(Page(t, page), -1) {
		if len(languages) == 0 || slices.Contains(languages, match[1]) {
			blocks = append(blocks, match[2])
		}
	}
	return blocks
}

// Block returns the first code block of a page that has text in it.
func Block(t testing.TB, page, text string) string {
	t.Helper()
	blocks := Blocks(t, page)
	found := slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, text) })
	require.GreaterOrEqual(t, found, 0, "%s has no block with %q", page, text)
	return blocks[found]
}

// Session returns the commands of a page's console blocks, and the output that it shows.
func Session(t testing.TB, page string) (script, shown string) {
	t.Helper()
	for line := range strings.Lines(strings.Join(Blocks(t, page, "console"), "")) {
		command, typed := strings.CutPrefix(line, "$ ")
		if typed {
			script += command
		} else {
			shown += line
		}
	}
	require.NotEmpty(t, shown, page)
	return script, shown
}
