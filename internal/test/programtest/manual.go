package programtest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var fenced = regexp.MustCompile("(?s)```\\w*\n(.*?)```")

// Block returns the first code block that has text in it, of a page named from the top of the checkout.
func Block(t testing.TB, page, text string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(Root(), page))
	require.NoError(t, err)
	for _, match := range fenced.FindAllStringSubmatch(string(content), -1) {
		if strings.Contains(match[1], text) {
			return match[1]
		}
	}
	require.FailNow(t, "no such block", "%s: %s", page, text)
	return ""
}
