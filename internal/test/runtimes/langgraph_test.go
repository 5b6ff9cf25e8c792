package runtimes_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
	c.set("")
	c.Start("lubdub", "monitor", "--interval", "300ms")
	return c
}

func (c coder) python(agent, code string) *programtest.Process {
	return c.Start("heartbeat-writer", "--agents", agent, "--", "python", c.Write(agent+".py", code))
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

func TestAModelThatStreamsEventsToLangChainIsAlive(t *testing.T) {
	c := newPythonRig(t)
	c.OK("lubdub", "apply", c.Write("fleet.yaml", "policy: {beat_interval: 500ms, functional_threshold: 2s, model_expect: 1s}"))
	c.add(fakemodel.Script{StreamUntil: filepath.Join(c.Dir, "enough")})
	c.python("main", fmt.Sprintf(langGraph, "main")+`
config = {"callbacks": [lubdub.langchain.Callback("main")]}
model = ChatOpenAI(use_responses_api=True)
lubdub.work("main", lambda claim: "".join(model.stream_events(claim.description, config, version="v3").text))`)
	programtest.Until(t, "main to be healthy long after the call's allowance", func() bool {
		var report failover.Report
		_ = json.Unmarshal([]byte(c.Run("lubdub", "status", "--json").Stdout), &report) // at first there is no agent
		return slices.ContainsFunc(report.Agents, func(main failover.AgentReport) bool {
			return main.State == failover.Healthy && len(main.Turns) == 1 && time.Since(main.Turns[0].StartedAt) > 5*time.Second
		})
	})
	c.Write("enough", "")
	assert.Contains(t, c.ended().Results, fakemodel.Answer)
}

func TestALangGraphAgentsLoopIsEnded(t *testing.T) {
	c := newPythonRig(t)
	c.add(fakemodel.Script{Command: "echo again", Loop: true, Delay: 200 * time.Millisecond})
	c.loopUntilTold(func() { c.langGraph("main") })
	assert.Regexp(t, "repeated.*shell", c.ended().ErrorMessage)
}

// Each tool answers the same every time, in a way of its own, and the model's name says which one it is given.
const nudgedGraphs = `
from typing import Annotated
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

def update(command: str, call: Annotated[str, InjectedToolCallId]):
    """Updates the state."""
    return Command(update={"messages": [ToolMessage("saved", tool_call_id=call)]})

def broken(command: str):
    """Fails."""
    raise OSError("no disk")

for tool in shell, update, broken:
    model = ChatOpenAI(model=tool.__name__, max_retries=0)
    graph = create_react_agent(model, ToolNode([tool], handle_tool_errors=True))
    try:
        graph.invoke({"messages": [("user", %q)]}, {"callbacks": [lubdub.langchain.Callback("main")], "recursion_limit": 21})
    except RecursionError:
        pass
print("over", flush=True)
`

func TestANudgeReachesALangGraphAgentsModel(t *testing.T) {
	c := newPythonRig(t)
	c.OK("lubdub", "apply", c.Write("fleet.yaml", "agents: {main: {}}"))
	script := fakemodel.Script{Command: "echo again", Loop: true}
	c.python("main", fmt.Sprintf(langGraph+nudgedGraphs, "main", script)).Await("over")

	for _, tool := range []string{"shell", "update", "broken"} {
		history := []chatMessage{}
		nudged := 0
		for _, call := range c.Model.Calls(`"model":"` + tool + `"`) {
			var request struct{ Messages []chatMessage }
			require.NoError(t, json.Unmarshal([]byte(call.Body), &request))
			require.Equal(t, history, request.Messages[:len(history)], "a vendor's cache needs the same history")
			history = request.Messages
			if last := history[len(history)-1]; strings.Contains(last.Content, "another way") && nudged == 0 {
				assert.Equal(t, "tool", last.Role)
				nudged = len(history) / 2
			}
		}
		assert.InDelta(t, 7, nudged, 1, "the result of %s that has the nudge", tool)
		for i := 1; i < len(history); i += 2 { // every call is answered at once, and nothing else is added
			assert.Equal(t, history[i].ToolCalls[0].ID, history[i+1].ToolCallID)
		}
	}
}

type chatMessage struct {
	Role, Content string
	ToolCallID    string                `json:"tool_call_id"`
	ToolCalls     []struct{ ID string } `json:"tool_calls"`
}

func TestAGraphThatWaitsForAPersonCompletesNoTask(t *testing.T) {
	c := newPythonRig(t)
	c.python("main", fmt.Sprintf(langGraph, "main")+`
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

def refund(command: str) -> str:
    """Asks first."""
    return interrupt("May I?") if command == "ask" else "refunded"

def answer(claim):
    before = ["tools"] if claim.id == "breakpoint" else None
    graph = create_react_agent(ChatOpenAI(model="main"), [refund], checkpointer=InMemorySaver(), interrupt_before=before)
    config = {"callbacks": [lubdub.langchain.Callback("main")], "configurable": {"thread_id": claim.id}}
    state = graph.invoke({"messages": [("user", claim.description)]}, config)
    if claim.id == "job":
        state = graph.invoke(Command(resume="yes"), config)
    return state["messages"][-1].text

lubdub.work("main", answer)`)
	for id, command := range map[string]string{"asks": "ask", "breakpoint": "go"} {
		c.OK("lubdub", "task", "add", fakemodel.Script{Command: command}.String(), "--id", id, "--to", "main")
		var task fleet.Task
		programtest.Until(t, id+" to end", func() bool {
			task = programtest.JSON[fleet.Task](c.Shell, "lubdub", "task", "show", id)
			return task.Status == fleet.Completed || task.Status == fleet.Failed
		})
		assert.Contains(t, task.ErrorMessage, "wait for a person", id)
	}
	c.add(fakemodel.Script{Command: "ask"})
	assert.Equal(t, fakemodel.Answer, c.ended().Results, "a handler that resumes its graph")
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
