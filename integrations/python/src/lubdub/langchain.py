"""Reports LangChain's and LangGraph's runs as turns.

graph.invoke(state, {"callbacks": [lubdub.langchain.Callback("writer")]})
"""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult

from ._turn import Call, Turn, current_turn, digest

__all__ = ["Callback"]


@dataclass
class _Run:
    turn: Turn
    owns_turn: bool
    call: str | None = None


class Callback(BaseCallbackHandler):
    """Each outermost run is a turn of the agent, unless it is inside one already. One Callback serves any number of runs.

    A turn that is aborted raises lubdub.Aborted from its next step, model call, tool call or token.
    """

    raise_error = True
    run_inline = True

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._runs: dict[UUID, _Run] = {}

    def _begin(self, event: str | None, context: dict[str, Any], **about: Any) -> None:
        parent = self._runs.get(context.get("parent_run_id"))  # type: ignore[arg-type]
        turn = parent.turn if parent else current_turn.get()
        if turn and turn.agent == self._agent:
            turn.output()
            run = _Run(turn, owns_turn=False)
        else:
            run = _Run(Turn(self._agent), owns_turn=True)
            run.turn.check()
            run.turn._start()
        run.call = event and run.turn._begin(event, **about)
        self._runs[context["run_id"]] = run

    def _finish(self, run_id: UUID, call: Call, error: BaseException | None = None) -> None:
        if run := self._runs.pop(run_id, None):
            if run.call:
                run.turn._finish(run.call, call, error)
            if run.owns_turn:
                run.turn._end(error)

    def on_chain_start(self, serialized: Any, inputs: Any, **context: Any) -> None:
        self._begin(None, context)

    def on_llm_start(self, serialized: Any, prompts: Any, **context: Any) -> None:
        self._begin("model", context, model=(context.get("metadata") or {}).get("ls_model_name"))

    def on_chat_model_start(self, serialized: Any, messages: Any, **context: Any) -> None:
        self.on_llm_start(serialized, messages, **context)

    def on_tool_start(self, serialized: Any, input_str: str, **context: Any) -> None:
        arguments = context.get("inputs") or input_str
        self._begin("tool", context, tool=(serialized or {}).get("name"), digest=digest([arguments]))

    def on_retriever_start(self, serialized: Any, query: str, **context: Any) -> None:
        self._begin("tool", context, tool=context.get("name") or "retriever", digest=digest([query]))

    def on_llm_new_token(self, token: Any, **context: Any) -> None:
        if run := self._runs.get(context["run_id"]):
            run.turn.output()

    def on_chain_end(self, outputs: Any, **context: Any) -> None:
        self._finish(context["run_id"], Call())

    def on_llm_end(self, response: LLMResult, **context: Any) -> None:
        messages = [getattr(choices[0], "message", None) for choices in response.generations if choices]
        tokens = sum((getattr(message, "usage_metadata", None) or {}).get("total_tokens", 0) for message in messages)
        self._finish(context["run_id"], Call(tokens=tokens))

    def on_tool_end(self, output: Any, **context: Any) -> None:
        # A ToolMessage carries its call's id, which is new each time.
        self._finish(context["run_id"], Call(result=getattr(output, "content", output)))

    def on_retriever_end(self, documents: Any, **context: Any) -> None:
        self._finish(context["run_id"], Call(result=documents))

    def on_chain_error(self, error: BaseException, **context: Any) -> None:
        self._finish(context["run_id"], Call(), error)

    on_llm_error = on_tool_error = on_retriever_error = on_chain_error
