"""An agent on the OpenAI Agents SDK. With the argument "chat" it streams Chat Completions, and otherwise uses Responses."""

import asyncio
import sys
from typing import Any

from agents import Agent, Runner, function_tool, set_default_openai_api
from prompts import Verdict, serve, shell

streams = sys.argv[1:] == ["chat"]
if streams:
    set_default_openai_api("chat_completions")


async def run(prompt: str, output: type[Verdict] | None) -> Any:
    agent = Agent(name="tester", model="fake", tools=[function_tool(shell)], output_type=output)
    if not streams:
        return (await Runner.run(agent, prompt, max_turns=10_000)).final_output
    result = Runner.run_streamed(agent, prompt, max_turns=10_000)
    async for _ in result.stream_events():
        pass
    return result.final_output


loop = asyncio.new_event_loop()
serve(lambda prompt: loop.run_until_complete(run(prompt, None)), lambda prompt: loop.run_until_complete(run(prompt, Verdict)))
