"""An agent on Pydantic AI, with Anthropic's client."""

from prompts import Verdict, serve, shell
from pydantic_ai import Agent, UsageLimits

agent = Agent("anthropic:fake", tools=[shell])
unlimited = UsageLimits(request_limit=None)
serve(
    lambda prompt: agent.run_sync(prompt, usage_limits=unlimited).output,
    lambda prompt: agent.run_sync(prompt, output_type=Verdict).output,
)
