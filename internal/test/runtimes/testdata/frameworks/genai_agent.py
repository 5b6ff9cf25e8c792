"""An agent on Google's google-genai client, which calls functions by itself. Its structured answers are not streamed."""

from google.genai import Client, types
from prompts import Verdict, serve, shell

client = Client()
calling = types.AutomaticFunctionCallingConfig(maximum_remote_calls=10_000)


def answer(prompt: str) -> str:
    config = types.GenerateContentConfig(tools=[shell], automatic_function_calling=calling)
    return "".join(chunk.text or "" for chunk in client.chats.create(model="fake", config=config).send_message_stream(prompt))


def judge(prompt: str) -> Verdict:
    config = types.GenerateContentConfig(response_mime_type="application/json", response_schema=Verdict)
    return Verdict.model_validate(client.models.generate_content(model="fake", contents=prompt, config=config).parsed)


serve(answer, judge)
