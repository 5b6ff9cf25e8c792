package manual

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

func TestTheGuideToAnAlertPrintsWhatItShows(t *testing.T) {
	if testing.Short() {
		t.Skip("a task has to use up its attempts")
	}
	t.Parallel()
	const page = "docs/guides/investigate.md"
	script := "trap 'kill $(jobs -p); wait' EXIT\n{\n" + block(t, page, "load.sh <<") + "} >/dev/null\n"
	var shown string
	for _, match := range fenced.FindAllStringSubmatch(read(t, page), -1) {
		for line := range strings.Lines(match[1]) {
			if command, typed := strings.CutPrefix(line, "$ "); typed {
				script += command
			} else if strings.HasPrefix(match[0], "```console") {
				shown += line
			}
		}
	}
	host, err := os.Hostname()
	require.NoError(t, err)
	varying := regexp.MustCompile(`\d{4}-\d\d-\d\d [\d:]+Z|\b\d[\d.m]*s\b|\b[a-z2-7]{16}\b|` +
		`\b(web-1|` + regexp.QuoteMeta(host) + `)\b( +\d+)?`)
	steady := func(text string) string {
		return regexp.MustCompile(` +`).ReplaceAllString(varying.ReplaceAllString(text, "_"), " ")
	}
	assert.Equal(t, steady(shown), steady(programtest.New(t).OK("bash", "-ec", script)))
}
