"""Reports LangChain's and LangGraph's runs as turns.

graph.invoke(state, {"callbacks": [lubdub.langchain.Callback("writer")]})
"""

import dataclasses
import os
import sys
from typing import TYPE_CHECKING, Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult

from ._generators import generator_at
from ._turn import Call, Turn, open_turn
from ._values import as_arguments

if TYPE_CHECKING:
    _Handler = BaseCallbackHandler
else:
    try:  # LangGraph tells only its own handlers that a graph has paused
        from langgraph.callbacks import GraphCallbackHandler as _Handler
    except ImportError:
        _Handler = BaseCallbackHandler

__all__ = ["Callback"]

# For a call whose usage the vendor does not name.
_CHARACTERS_A_TOKEN = 4


@dataclasses.dataclass(eq=False)
class _Run:
    handler: "Callback"
    parent: "_Run | None"
    turn: Turn
    owns_turn: bool
    event: str | None
    graph: object  # the name and thread of its outermost run, by which a paused graph is resumed
    call: str | None = None
    model: str | None = None
    sent: int = 0  # characters, like `streamed`
    streamed: int = 0
    children: set[UUID] = dataclasses.field(default_factory=set)


# One table for all callbacks, so that a run which has two of them counts once.
_runs: dict[UUID, _Run] = {}


class Callback(_Handler):
    """Each outermost run is a turn of the agent, unless it is inside one already. One Callback serves any number of runs.

    A turn that is aborted raises lubdub.Aborted from its next step, model call, tool call or token.
    A nudge is appended to the latest tool result. A graph that has paused does not complete its task.
    """

    # on_retry is skipped, since trying again is no sign of life. So are on_text, on_agent_action, on_agent_finish
    # and LangGraph's on_resume, which repeat what the other events say.

    raise_error = True
    run_inline = True

    def __init__(self, agent: str) -> None:
        self._agent = agent

    def _run(self, run_id: UUID) -> _Run | None:
        run = _runs.get(run_id)
        return run if run and run.handler is self else None

    def _begin(self, event: str | None, context: dict[str, Any], **about: Any) -> _Run | None:
        if context["run_id"] in _runs:
            return None
        parent = _runs.get(context.get("parent_run_id"))  # type: ignore[arg-type]
        outer = parent.turn if parent else open_turn()
        is_sub_agent = parent and parent.event == "tool" and not event
        if outer:
            outer.check()
        turn = (
            outer
            if outer and outer.agent == self._agent and outer._pid == os.getpid() and not is_sub_agent
            else Turn(self._agent)
        )
        graph = parent.graph if parent else (context.get("name"), str((context.get("metadata") or {}).get("thread_id")))
        run = _Run(self, parent, turn, turn is not outer, event, graph, model=about.get("model"))
        if run.owns_turn:
            turn._parent, turn._generator = outer, generator_at(sys._getframe(), or_above=True)  # as of graph.stream
            turn.check()
            turn._start()
        try:
            run.call = event and turn._begin(event, **about)
        except BaseException as error:  # LangChain sends no end for a run that did not begin
            if run.owns_turn:
                turn._end(error)
            raise
        _runs[context["run_id"]] = run
        if parent:
            parent.children.add(context["run_id"])
        elif turn._works_for:
            turn._works_for._unfinished.pop(graph, None)
        return run

    def _finish(self, run_id: UUID, call: Call, error: BaseException | None = None, **about: Any) -> None:
        if not (run := self._run(run_id)):
            return
        del _runs[run_id]
        if run.parent:
            run.parent.children.discard(run_id)
        if error and not isinstance(error, Exception):  # runs that asyncio cancels may get no end of their own
            for child in list(run.children):
                if below := _runs.get(child):
                    below.handler._finish(child, Call(usage=_estimate(below, below.streamed)), error)
        if error and "GraphBubbleUp" in (kinds := [kind.__name__ for kind in type(error).__mro__]):
            if "GraphInterrupt" in kinds:
                _pause(run)
            error = None  # LangGraph steers by these exceptions
        if run.call:
            run.turn._finish(run.call, call, error, **about)
        if run.owns_turn:
            run.turn._end(error)

    def _output(self, run_id: UUID, text: str) -> None:
        if run := self._run(run_id):
            run.streamed += len(text)
            run.turn.output(text)

    def on_chain_start(self, serialized: Any, inputs: Any, **context: Any) -> None:
        self._begin(None, context)

    def on_chain_end(self, outputs: Any, **context: Any) -> None:
        if run := self._run(context["run_id"]):
            run.turn._send("output")  # a step's start is no sign of life, since it may be a retry
        self._finish(context["run_id"], Call())

    def on_chain_error(self, error: BaseException, **context: Any) -> None:
        self._finish(context["run_id"], Call(), error)

    def on_custom_event(self, name: str, data: Any, **context: Any) -> None:
        self._output(context["run_id"], "")

    def on_interrupt(self, event: Any) -> None:
        if run := self._run(event.run_id):
            _pause(run)

    def on_llm_start(self, serialized: Any, prompts: Any, **context: Any) -> None:
        if run := self._begin("model", context, model=(context.get("metadata") or {}).get("ls_model_name") or None):
            run.sent = sum(map(len, prompts))

    def on_chat_model_start(self, serialized: Any, messages: Any, **context: Any) -> None:
        conversation = messages[0]
        self.on_llm_start(serialized, [message.text for message in conversation], **context)
        if (run := self._run(context["run_id"])) and conversation:
            _pass_nudge_on(run.turn, conversation[-1:])  # for a tool that raised, whose message was made later

    def on_llm_new_token(self, token: Any, **context: Any) -> None:
        message = getattr(context.get("chunk"), "message", None)
        calls = [call.get("args") or "" for call in getattr(message, "tool_call_chunks", ())]
        self._output(context["run_id"], "".join([_streamed_text(token), *calls]))

    def on_stream_event(self, event: Any, **context: Any) -> None:
        self._output(context["run_id"], _streamed_text([event.get("delta")]))

    def on_llm_end(self, response: LLMResult, **context: Any) -> None:
        self._finish_model(context["run_id"], response, None)

    def on_llm_error(self, error: BaseException, **context: Any) -> None:
        self._finish_model(context["run_id"], context.get("response"), error)

    def _finish_model(self, run_id: UUID, response: LLMResult | None, error: BaseException | None) -> None:
        if not (run := self._run(run_id)):
            return
        # Every choice carries the usage of the whole call.
        first = next((choices[0] for choices in response.generations if choices), None) if response else None
        message = getattr(first, "message", None)
        usage = getattr(message, "usage_metadata", None) or (response and response.llm_output or {}).get("token_usage")
        if usage and usage.get("total_cost") == 0:  # LangChain's mark for an answer from its own cache
            usage = None
        elif not usage and (run.streamed or not isinstance(error, Exception)):
            written = len(first.text) + len(str(getattr(message, "tool_calls", None) or "")) if first else 0
            usage = _estimate(run, max(written, run.streamed))
        model = run.model or getattr(message, "response_metadata", {}).get("model_name")
        self._finish(run_id, Call(usage=usage), error, model=model)

    def on_tool_start(self, serialized: Any, input_str: str, **context: Any) -> None:
        arguments = input_str if context.get("inputs") is None else context["inputs"]
        self._begin("tool", context, tool=(serialized or {}).get("name"), arguments=as_arguments(arguments))

    def on_tool_end(self, output: Any, **context: Any) -> None:
        if run := self._run(context["run_id"]):
            messages: list[BaseMessage] = []
            result = _without_ids(output, messages)
            failed = any(getattr(message, "status", None) == "error" for message in messages)
            self._finish(context["run_id"], Call(result=result), outcome="error" if failed else "ok")
            if not run.owns_turn:
                _pass_nudge_on(run.turn, messages)

    def on_retriever_start(self, serialized: Any, query: str, **context: Any) -> None:
        self._begin("tool", context, tool=context.get("name") or "retriever", arguments=as_arguments(query))

    def on_retriever_end(self, documents: Any, **context: Any) -> None:
        self._finish(context["run_id"], Call(result=documents))

    on_tool_error = on_retriever_error = on_chain_error


def _pause(run: _Run) -> None:
    if claim := run.turn._works_for:
        claim._unfinished[run.graph] = "its graph was interrupted to wait for a person, and the handler did not resume it"


def _estimate(run: _Run, written: int) -> dict[str, int] | None:
    """A model call that was cut, or that names no usage, is billed all the same."""
    if run.event != "model":
        return None
    return {"input": run.sent // _CHARACTERS_A_TOKEN, "output": written // _CHARACTERS_A_TOKEN}


def _streamed_text(part: Any) -> str:
    """Reads a token, which is a text or a list of content blocks."""
    if isinstance(part, dict):
        part = [part.get(key) for key in ("text", "reasoning", "thinking", "args")]
    if isinstance(part, list):
        return "".join(map(_streamed_text, part))
    return part if isinstance(part, str) else ""


def _without_ids(value: Any, messages: list[BaseMessage], depth: int = 0) -> Any:
    """Returns a tool's result without the ids of its messages, which are new each time. It collects the messages."""
    if isinstance(value, BaseMessage):
        messages.append(value)
        artifact = getattr(value, "artifact", None)
        return value.content if artifact is None else [value.content, artifact]
    if depth > 5:
        return value
    if isinstance(value, list | tuple):
        return [_without_ids(item, messages, depth + 1) for item in value]
    if isinstance(value, dict):
        is_message = "role" in value or "tool_call_id" in value
        kept = {key: item for key, item in value.items() if not (is_message and key in ("id", "tool_call_id"))}
        return {key: _without_ids(item, messages, depth + 1) for key, item in kept.items()}
    if type(value).__module__ == "langgraph.types":  # a Command, or a Send in one
        fields = [getattr(value, name, None) for name in ("update", "goto", "resume", "node", "arg")]
        return _without_ids([field for field in fields if field], messages, depth + 1)
    return value


def _pass_nudge_on(turn: Turn, messages: list[BaseMessage]) -> None:
    """Changes the graph's own message, so that later requests have the same history. A new message could break its order."""
    if messages and isinstance(last := messages[-1], ToolMessage) and (nudge := turn.nudge()):
        content = last.content
        last.content = f"{content}\n\n{nudge}" if isinstance(content, str) else [*content, {"type": "text", "text": nudge}]
