package runtimes_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/runtimes"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// langGraph builds the graph that the guide's handler runs. Its model has the agent's name.
const langGraph = `
import subprocess, warnings
import lubdub
from langchain_openai import ChatOpenAI
from langgraph.prebuilt import create_react_agent

def shell(command: str) -> str:
    """Runs a command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout

warnings.simplefilter("ignore")
graph = create_react_agent(ChatOpenAI(model=%q, max_retries=0), [shell]).with_config(recursion_limit=10_000)
`

func newPythonRig(t *testing.T) coder {
	t.Parallel()
	c := coder{Rig: runtimes.New(t, "PYTHONPATH="+filepath.Join(programtest.Root(), "integrations/python/src")), t: t}
	c.OK("lubdub", "apply", c.Write("fleet.yaml", codingFleet))
	c.Start("lubdub", "monitor", "--interval", "300ms")
	return c
}

func (c coder) python(agent, code string) {
	c.Start("heartbeat-writer", "--agents", agent, "--", "python", c.Write(agent+".py", code))
}

func (c coder) langGraph(agent string) {
	handler := programtest.Block(c.t, "docs/guides/python.md", "Callback(")
	c.python(agent, fmt.Sprintf(langGraph, agent)+strings.ReplaceAll(handler, "writer", agent))
}

func TestALangGraphAgentAnswersAfterAQuietTool(t *testing.T) {
	c := newPythonRig(t)
	c.add(fakemodel.Script{Command: "sleep 10", Answer: "Slept well."})
	c.langGraph("main")
	assert.Equal(t, failover.Healthy, c.await(failover.Working, "in the tool shell").State)
	assert.Equal(t, "Slept well.", c.ended().Results)
	assert.NotContains(t, c.OK("lubdub", "events", "--task", "job"), "STUCK")
	programtest.Until(t, "both replies' tokens to be counted", func() bool {
		return strings.Contains(c.OK("lubdub", "agent", "show", "main", "--json"), `"tokens":2100`)
	})
}

func TestALangGraphAgentsLoopIsEnded(t *testing.T) {
	c := newPythonRig(t)
	c.add(fakemodel.Script{Command: "echo again", Loop: true, Delay: 200 * time.Millisecond})
	c.loopUntilTold(func() { c.langGraph("main") })
	assert.Contains(t, c.ended().ErrorMessage, "repeated the same calls")
}

func (c coder) cooldown() (cooldown fleet.Cooldown) {
	programtest.Until(c.t, "main to cool", func() bool {
		for _, cooldown = range programtest.JSON[[]fleet.Cooldown](c.Shell, "lubdub", "cooldown", "list") {
			if cooldown.Agent == "main" && cooldown.Model == "" {
				return true
			}
		}
		return false
	})
	return cooldown
}

func TestAStandbyGoesOnWhenALangGraphAgentsQuotaIsSpent(t *testing.T) {
	c := newPythonRig(t)
	c.add(fakemodel.Script{Refuse: fakemodel.Quota, Model: "main"})
	c.langGraph("main")
	assert.Equal(t, fleet.ReasonOutOfCredits, c.cooldown().Reason)
	c.langGraph("spare")
	task := c.ended()
	assert.Equal(t, []any{fakemodel.Answer, "spare", 0}, []any{task.Results, task.ClaimedBy, task.Attempts})
}

func TestTheVendorsClientsErrorsBecomeCooldowns(t *testing.T) {
	const ask = `(model="m", max_tokens=9, messages=[{"role": "user", "content": claim.description}])`
	for vendor, call := range map[string]string{
		"openai":    "openai.OpenAI(max_retries=0).chat.completions.create" + ask,
		"anthropic": "anthropic.Anthropic(max_retries=0).messages.create" + ask,
	} {
		for refusal, want := range map[fakemodel.Refusal]fleet.Reason{
			fakemodel.RateLimit: fleet.ReasonRateLimit, fakemodel.Quota: fleet.ReasonOutOfCredits,
		} {
			t.Run(vendor+" "+string(refusal), func(t *testing.T) {
				c := newPythonRig(t)
				c.add(fakemodel.Script{Refuse: refusal, RetryAfter: 3 * time.Hour})
				c.python("main", fmt.Sprintf("import lubdub, %s\nlubdub.work('main', lambda claim: %s)", vendor, call))
				cooldown := c.cooldown()
				assert.Equal(t, want, cooldown.Reason)
				if refusal == fakemodel.RateLimit {
					assert.WithinDuration(t, time.Now().Add(3*time.Hour), cooldown.Until, 5*time.Minute)
				}
				assert.Zero(t, programtest.JSON[fleet.Task](c.Shell, "lubdub", "task", "show", "job").Attempts)
			})
		}
	}
}

// It is here because pip fetches the build backend.
func TestThePythonPackageInstallsFromACloneAndFromAGitURL(t *testing.T) {
	runtimes.New(t)
	t.Parallel()
	sh, root := programtest.New(t), programtest.Root()
	for i, source := range []string{root + "/integrations/python", "git+file://" + root + "#subdirectory=integrations/python"} {
		target := filepath.Join(sh.Dir, fmt.Sprint(i))
		sh.OK("python3", "-m", "pip", "install", "--target", target, source)
		assert.FileExists(t, filepath.Join(target, "lubdub", "py.typed"))
		sh.With("PYTHONPATH="+target).OK("python3", "-c", "from lubdub import work, turn")
	}
}
