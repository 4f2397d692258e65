"""What is known of a run beside its spans, and how the spans' data is read."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from runspan._core import wire
from runspan._core.events import Chat, Dispatch, Operation, Start, Tool, Turn
from runspan._core.wire import parse_json, read

_SETTINGS = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "max_tokens")
_OPERATIONS = {
    "handoff": "agent.handoff",
    "guardrail": "guardrail.check",
    "mcp_tools": "mcp.list_tools",
}


@dataclass(slots=True, eq=False)
class RunnerCall:
    """One call of the runner."""

    question: Any
    content: bool  # false if the SDK was told to keep content out of traces
    handled: Any  # the kinds of error that the user's own handlers turn into an answer
    agent: Any = None
    prompt: Any = None
    last_reply: Any = None
    answer: Any = None
    failure: tuple[Literal["max_attempts", "guard"], str] | None = None  # its reason and its type
    claimed: set[str] = field(default_factory=set)  # the calls in `last_reply` that have a span

    def claim_call(self, name: str, given: Any) -> str | None:
        """The id of a call in the last reply, in either API's shape, by its name and arguments."""
        for item in self.last_reply or ():
            for call in read(item, "tool_calls") or [item]:
                called = read(call, "function") or call
                call_id: str = read(call, "call_id") or read(call, "id")
                is_same = read(called, "name") == name and given in (
                    None,
                    read(called, "arguments"),
                )
                if is_same and call_id not in self.claimed:
                    self.claimed.add(call_id)
                    return call_id
        return None


current_run: ContextVar[RunnerCall | None] = ContextVar("runspan run", default=None)
current_tool: ContextVar[Any] = ContextVar("runspan tool", default=None)


@contextmanager
def running(args: Any, kwargs: Any) -> Iterator[None]:
    """A block in which `current_run` describes this call of the runner."""
    given = args[1] if len(args) > 1 else kwargs.get("input")
    content = read(kwargs.get("run_config"), "trace_include_sensitive_data")
    if content is None:
        setting = os.environ.get("OPENAI_AGENTS_TRACE_INCLUDE_SENSITIVE_DATA", "true")
        content = setting.strip().lower() in ("1", "true", "yes", "on")
    run = RunnerCall(
        question=_question(given), content=content, handled=kwargs.get("error_handlers")
    )
    token = current_run.set(run)
    try:
        yield
    finally:
        current_run.reset(token)


def _question(given: Any) -> Any:
    """The user's question in the runner's input: a text, or the last user message."""
    if not isinstance(given, list):
        return given if isinstance(given, str) else None  # A resumed run is given its state.
    return next(([item] for item in reversed(given) if read(item, "role") == "user"), None)


def arguments(text: Any) -> Any:
    return (parse_json(text) if isinstance(text, str) else None) or text or None


def payload_of(data: Any, run: RunnerCall | None) -> Start | None:
    """The payload for one of the SDK's spans, or None if that span gets no scope."""
    kind = data.type
    if kind == "function":
        return _tool(data.name, [current_tool.get(), *(read(run, "agent", "tools") or ())])
    if kind == "turn":
        return Turn()
    if kind in ("response", "generation"):
        return _chat(data, read(run, "agent"))
    if kind == "agent":
        return Dispatch(name=data.name)
    if kind == "custom":
        return Operation(name=data.name)
    return Operation(name=_OPERATIONS[kind]) if kind in _OPERATIONS else None


def _tool(name: str, known: list[Any]) -> Tool:
    """The payload for a call to one of the `known` tools. Its name may have a namespace."""
    tool = next((t for t in known if f".{name}".endswith(f".{read(t, 'name')}")), None)
    agent = read(tool, "_agent_instance", "name")
    return Tool(
        name=name,
        type="function",
        description=read(tool, "description") or None,
        transfer_to=agent,
        transfer_mode="return_to_caller" if agent else None,
    )


def _chat(data: Any, agent: Any) -> Chat:
    settings, model = read(data, "model_config") or {}, read(agent, "model")
    is_openai = data.type == "response" or not settings.get("model_impl")
    return Chat(
        model=read(data, "model") or (None if isinstance(model, str) else read(model, "model")),
        provider="openai" if is_openai else None,
        prompt_name=read(agent, "prompt", "id"),
        prompt_version=read(agent, "prompt", "version"),
        **{name: settings.get(name) for name in _SETTINGS},
    )


def reply_of(data: Any, *, is_read_already: bool) -> dict[str, Any]:
    """The fields of a model's reply. If the client has read it already, only output and tools."""
    output, response = read(data, "output"), read(data, "response")
    if is_read_already and response is not None:
        return {"output": response.output or None, "tools": response.tools or None}
    if output and read(output[0], "object") == "response":  # A streamed chat has it so.
        output = read(output[0], "output")
    fields = {"output": output, "tools": read(data, "tools")}
    if response is not None:
        fields = wire.RESPONSES.reply(response).fields() | {"tools": response.tools or None}
    usage = fields.pop("usage", None) or wire.RESPONSES.reply({"usage": read(data, "usage")}).usage
    if usage is not None and (usage.input or usage.output):  # The SDK has 0 for unknown.
        fields["usage"] = usage
    return fields
