package runtimes_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Each way of calling a model has a model of its own name.
const waysToCall = `
import asyncio, anthropic, openai
from lubdub.langchain import Callback

prompt = [{"role": "user", "content": %q}]
config = {"callbacks": [Callback("main")]}
def agent(name, tool=shell, **options):
    return create_react_agent(ChatOpenAI(model=name, stream_usage=True, **options), [tool])
def delegate(command: str) -> str:
    """Asks a sub-agent."""
    return agent("sub-agent").invoke({"messages": prompt})["messages"][-1].text

agent("parent", delegate).invoke({"messages": prompt}, config)
agent("two-callbacks").with_config(callbacks=[Callback("main")]).invoke({"messages": prompt}, config)
list(agent("streamed").stream({"messages": prompt}, config, stream_mode="messages"))
list(ChatOpenAI(model="events", stream_usage=True).stream_events(prompt, config, version="v3").text)
asyncio.run(agent("responses", use_responses_api=True).ainvoke({"messages": prompt}, config))
with lubdub.turn("main") as turn:
    with turn.model("openai") as call:
        call.usage = openai.OpenAI().chat.completions.create(model="openai", messages=prompt).usage
    with turn.model("anthropic") as call:
        call.usage = anthropic.Anthropic().messages.create(model="anthropic", max_tokens=9, messages=prompt).usage
`

func TestAPythonAgentsUsageEqualsTheVendors(t *testing.T) {
	const cached = 600
	c := newPythonRig(t)
	c.OK("lubdub", "apply", c.Write("fleet.yaml", "agents: {main: {}}"))
	agent := c.python("main", fmt.Sprintf(langGraph+waysToCall, "main", fakemodel.Script{Command: "true", Cached: cached}))
	assert.Zero(t, agent.Wait().Status, agent.Stderr())

	billed, counted := map[string][3]int64{}, map[string][3]int64{}
	for _, call := range c.Model.Calls("") {
		sum := billed[call.Model]
		billed[call.Model] = [3]int64{sum[0] + fakemodel.InputTokens - cached, sum[1] + cached, sum[2] + fakemodel.OutputTokens}
	}
	for _, model := range programtest.JSON[fleet.Spending](c.Shell, "lubdub", "spend").Agents[0].Models {
		counted[model.Model] = [3]int64{model.Input, model.Cached, model.Output}
	}
	assert.Len(t, billed, 8)
	assert.Equal(t, billed, counted)
}

func TestABudgetOrABrakeStartsNoNewModelCallInLangGraph(t *testing.T) {
	c := newPythonRig(t)
	c.OK("lubdub", "apply", c.Write("fleet.yaml", "agents: {main: {budget: {turn: 3000 tokens}}}"))
	agent := c.python("main", fmt.Sprintf(langGraph+`
import contextlib, time
def ask():
    try:
        graph.invoke({"messages": [("user", %q)]}, {"callbacks": [lubdub.langchain.Callback("main")]})
    except lubdub.Aborted as why:
        print(why, flush=True)
ask()
with contextlib.suppress(lubdub.Aborted), lubdub.turn("main") as turn:  # until the sidecar knows of the brake
    while True:
        turn.output()
        time.sleep(0.05)
ask()`, "main", fakemodel.Script{Command: "echo again", Loop: true}))
	agent.Await("budget")
	assert.Len(t, c.Model.Calls(""), 3, "the third reply spends the budget")

	c.OK("lubdub", "agent", "stop", "main")
	assert.Zero(t, agent.Wait().Status, agent.Stderr())
	assert.Len(t, c.Model.Calls(""), 3)
}
