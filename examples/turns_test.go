package examples_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

const goGuide = "docs/guides/go.md"

func TestTheGoGuidesCodeIsTheExamples(t *testing.T) {
	source := strings.ReplaceAll(string(fleettest.Must(os.ReadFile(example("go-turns/main.go")))), "\t", "")
	blocks := programtest.Blocks(t, goGuide, "go")
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		assert.Contains(t, source, strings.ReplaceAll(block, "\t", ""))
	}
}

// shownInGuide returns a pattern for the rest of the guide's line from start on, with any numbers.
func shownInGuide(t *testing.T, start string) *regexp.Regexp {
	line := regexp.MustCompile(regexp.QuoteMeta(start) + ".*").FindString(programtest.Page(t, goGuide))
	require.NotEmpty(t, line, start)
	line = strings.TrimSuffix(line, "…")
	return regexp.MustCompile(regexp.MustCompile(`\d+(\\\.\d+)?`).ReplaceAllString(regexp.QuoteMeta(line), `[\d.]+`))
}

func TestTheGoGuide(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "helper")
	programtest.New(t).OK("go", "build", "-C", example("go-turns"), "-buildvcs=false", "-o", program)
	for _, c := range []struct{ prompt, wrapper, status, reply string }{
		{"hang", "", "hung: in a call", "sorry: turn aborted: it has been silent"},
		{"loop", "heartbeat-writer --agents helper --", "looping for", "sorry: turn aborted: it has been looping"},
	} {
		t.Run(c.prompt, func(t *testing.T) {
			t.Parallel()
			sh := programtest.New(t)
			sh.OK("lubdub", "apply", example("go-turns/fleet.yaml"))
			sh.Write("chat", "hello\n"+c.prompt+"\n")
			agent := sh.Start("sh", "-c", fmt.Sprintf("exec %s %s <chat", c.wrapper, program))
			status := shownInGuide(t, c.status)
			programtest.Until(t, c.status, func() bool { return status.MatchString(sh.Run("lubdub", "status").Stdout) })
			agent.Await("sorry")
			assert.Regexp(t, shownInGuide(t, c.reply), agent.Stdout())
			assert.Contains(t, agent.Stdout(), "HELLO\n")

			sh.OK("lubdub", "task", "add", "--to", "helper", "--id", "greet", "good morning")
			assert.Regexp(t, shownInGuide(t, "results  "), sh.OK("lubdub", "task", "show", "greet", "--wait", "60"))
		})
	}
}
