package manual

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

func TestTheGuideToAnAlertPrintsWhatItShows(t *testing.T) {
	t.Parallel()
	const page = "docs/guides/investigate.md"
	script, shown := programtest.Session(t, page)
	script = "trap 'kill $(jobs -p); wait' EXIT\n{\n" + programtest.Block(t, page, "load.sh <<") + "} >/dev/null\n" + script
	host, err := os.Hostname()
	require.NoError(t, err)
	varying := regexp.MustCompile(`\d{4}-\d\d-\d\d [\d:]+Z|\b\d[\d.m]*s\b|\b[a-z2-7]{16}\b|` +
		`\b(web-1|` + regexp.QuoteMeta(host) + `)\b( +\d+)?`)
	steady := func(text string) string {
		return regexp.MustCompile(` +`).ReplaceAllString(varying.ReplaceAllString(text, "_"), " ")
	}
	assert.Equal(t, steady(shown), steady(programtest.New(t).OK("bash", "-ec", script)))
}
