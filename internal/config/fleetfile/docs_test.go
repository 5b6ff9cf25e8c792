package fleetfile_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/config/fleetfile"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

const reference = "../../../docs/reference/fleet-file.md"

func between(t *testing.T, start, end string) string {
	t.Helper()
	_, rest, found := strings.Cut(read(t, reference), start)
	require.True(t, found, start)
	text, _, _ := strings.Cut(rest, end)
	return text
}

func TestDocumentedSample(t *testing.T) {
	p := parse(t, between(t, "```yaml\n", "```"))
	assert.True(t, p.ManualFailback)
	assert.Equal(t, 10*time.Minute, p.Agent("researcher").Timeout)
}

func TestEveryKeyIsDocumented(t *testing.T) {
	table, settings := between(t, "## `policy`", "\n## "), policy.Default().Settings()
	assert.Equal(t, len(settings), strings.Count(table, "\n| `"))
	for _, setting := range settings {
		usual := "none"
		if setting.Nested == nil {
			usual = fmt.Sprintf("`%v`", setting.Get())
		}
		assert.Contains(t, table, fmt.Sprintf("\n| `%s` | %s |", setting.Key, usual))
	}

	table, settings = between(t, "## `agents`", "\n## "), new(policy.Agent).Settings()
	var listed, keys []string
	for _, cell := range regexp.MustCompile("(?m)^\\| `([^|]*)` \\|").FindAllStringSubmatch(table, -1) {
		listed = append(listed, strings.Split(cell[1], "`, `")...)
	}
	for _, setting := range settings {
		keys = append(keys, setting.Key)
		for _, nested := range setting.Nested {
			assert.Contains(t, table, "`"+nested.Key+"`")
		}
	}
	assert.ElementsMatch(t, keys, listed)
	assert.Contains(t, read(t, reference), fmt.Sprintf("%d MiB", fleetfile.MaxSize>>20))
}
