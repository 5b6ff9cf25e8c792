package runtimes_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/runtimes"
)

func TestTheGuideToCodingAgents(t *testing.T) {
	t.Parallel()
	blocks := programtest.Blocks(t, "docs/guides/coding-agents.md")
	require.Len(t, blocks, 7)
	apply, start, give, shown := blocks[0], blocks[1], blocks[2], blocks[3]
	cooldowns, session, check := blocks[4], blocks[5], blocks[6]
	c := coder{runtimes.New(t, "ANTHROPIC_MODEL=main"), t, "claude"}
	// Times and hosts differ from run to run, and the columns' widths with them. Tokens are stored a moment late.
	varying := regexp.MustCompile(`(on \S+:|\S*\d\S\S*|tokens| )+`)
	steady := func(text string) []string { return strings.Split(varying.ReplaceAllString(text, " "), "\n") }
	shows := func(want, got string) { assert.Subset(t, steady(got), steady(want)) }
	console := func(block string) {
		command, want, _ := strings.Cut(strings.TrimPrefix(block, "$ "), "\n")
		shows(want, c.Run("sh", "-c", command).Stdout)
	}

	c.OK("sh", "-ec", apply)
	for line := range strings.Lines(start) {
		c.Start("sh", "-c", "exec "+strings.TrimSuffix(line, "&\n")).Await("started")
	}
	for _, agent := range []string{"coder", "spare"} {
		c.OK("lubdub", "task", "add", fakemodel.Script{Command: "touch by-" + agent}.String(), "--to", agent, "--id", agent)
		c.OK("lubdub", "task", "show", agent, "--wait", "90")
		assert.FileExists(t, filepath.Join(c.Dir, "by-"+agent))
	}
	spent := fakemodel.Script{Refuse: fakemodel.Quota, Model: "main", Answer: "I have written NOTES.md."}
	shows(shown, c.OK("sh", "-ec", strings.Replace(give, `for"`, "for "+spent.String()+`"`, 1)))
	console(cooldowns)

	prompt := " " + fakemodel.Script{Command: "touch mark"}.String()
	c.onTerminal(strings.Replace(session, "/opt/lubdub/integrations/claude-code", plugin()+prompt, 1))
	programtest.Until(t, "the session to ask", func() bool {
		return strings.Contains(c.Run("failover-check").Stdout, "waiting for permission")
	})
	console(check)
}
