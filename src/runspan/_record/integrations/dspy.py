"""Traces DSPy, through a callback that it calls synchronously."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import dspy
from dspy.utils import callback

from runspan._core import wire
from runspan._core.events import Chat, Dispatch, Embeddings, Retrieval, Task, Tool, Turn, Workflow
from runspan._core.wire import provider_name, read
from runspan._record.integrations import Host, Scope, guarded

_EXECUTION = "dspy.clients.execution"
_SETTINGS = ("max_tokens", "temperature", "top_p", "seed", "frequency_penalty", "presence_penalty")
_RETRIEVERS = (dspy.Retrieve, dspy.retrievers.Embeddings, dspy.ColBERTv2)
# These fields of a prediction hold tools' calls and results, and are no part of the answer.
_INTERMEDIATE_FIELDS = ("history", "trajectory", "tools", "tool_calls", "termination_reason")


def install(host: Host) -> None:
    tracer = _Tracer(host)

    def recording_reply(record: Callable[[Scope, Any], None], position: int) -> Any:
        """Makes a wrapper that records the reply at this position among its arguments.

        The callback alone may get only texts, and cannot tell that a reply came from the cache.
        """

        def record_reply(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
            if (chat := host.current()) is not None and chat.kind == "chat":
                with host.guard("reading a DSPy reply"):
                    record(chat, args[position])
            return wrapped(*args, **kwargs)

        return record_reply

    def setting(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
        """Adds our callback to the `callbacks` setting, which is all that older releases have."""
        found = wrapped(*args, **kwargs)
        return [*(found or ()), tracer] if args[:1] == ("callbacks",) else found

    def patch_execution(execution: ModuleType) -> None:
        host.patch(execution, "finalize", recording_reply(_record_reply, 2), optional=True)

    if find_spec(_EXECUTION):
        host.on_import(_EXECUTION, patch_execution)  # DSPy loads it at the first call.
    else:
        host.patch(
            dspy.BaseLM, "_process_lm_response", recording_reply(_record_raw, 0), optional=True
        )
    if hasattr(callback, "register_callback"):
        callback.register_callback(tracer)
        host.on_removal(lambda: callback.unregister_callback(tracer))
    else:
        host.patch(type(dspy.settings), "get", setting)


@dataclass
class _Agent:
    """A `ReAct` at work. Its turn goes on after the prediction, while the tools run."""

    scope: Scope
    tools: Any
    turn: Scope | None = None
    asked: list[Any] = field(default_factory=list)  # the turn's calls that have not been run


class _Tracer(callback.BaseCallback):  # type: ignore[misc]
    """The callback, which turns modules, tools and model calls into scopes."""

    def __init__(self, host: Host) -> None:
        self.report = host.report
        self._host = host
        self._scopes: dict[str, Scope] = {}
        self._agents: dict[str | None, _Agent] = {}

    def _enter(self, call_id: str, scope: Scope) -> None:
        self._scopes[call_id] = scope.enter()

    @guarded("starting a DSPy module")
    def on_module_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        host, name = self._host, type(instance).__name__
        positional = {str(place): value for place, value in enumerate(inputs.get("args", ()))}
        given = _main_fields(positional | inputs.get("kwargs", inputs))
        agent = self._agents.get(callback.ACTIVE_CALL_ID.get())
        if agent is not None and isinstance(instance, dspy.Predict):
            self._end_turn(agent, None)
            scope = agent.turn = host.start(Turn(), parent=agent.scope)
        elif isinstance(instance, dspy.ReAct):
            scope = host.start(Dispatch(name=name), input=given)
            self._agents[call_id] = _Agent(scope=scope, tools=instance.tools)
        elif isinstance(instance, _RETRIEVERS):
            scope = host.start(Retrieval(source=name), input=given)
        else:
            is_nested = (around := host.current()) is not None and around.source == host.name
            scope = host.start(Task(name=name) if is_nested else Workflow(name=name), input=given)
        self._enter(call_id, scope)

    @guarded("ending a DSPy module")
    def on_module_end(self, call_id: str, outputs: Any, exception: Any = None) -> None:
        scope, above = (
            self._scopes.pop(call_id, None),
            self._agents.get(callback.ACTIVE_CALL_ID.get()),
        )
        if scope is None:
            return
        if above is not None and scope is above.turn and exception is None:
            scope.leave()
            above.asked = list(read(outputs, "tool_calls", "tool_calls") or ())
            return
        try:
            if (agent := self._agents.pop(call_id, None)) is not None:
                self._end_turn(agent, exception)
                if reason := read(outputs, "termination_reason"):
                    scope.record(completed=reason == "submit")
            is_prediction = isinstance(outputs, dspy.Prediction)
            if scope.content:
                scope.record(
                    output=_main_fields(dict(outputs.items())) if is_prediction else outputs
                )
        finally:
            scope.finish(exception)

    def _end_turn(self, agent: _Agent, error: BaseException | None) -> None:
        """Ends an agent's turn, with a failed span for each call to an unknown tool."""
        for call in agent.asked:
            if call.name not in agent.tools:
                unknown = Tool(name=call.name, call_id=call.id, type="function")
                tool = self._host.start(unknown, parent=agent.turn)
                tool.record(error=True, error_type="unknown_tool")
                tool.finish()
        if agent.turn is not None:
            agent.turn.finish(error)
        agent.turn, agent.asked = None, []

    @guarded("starting a DSPy tool")
    def on_tool_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        agent = self._agents.get(callback.ACTIVE_CALL_ID.get())
        # These only carry the answer.
        if agent is not None and instance.name in ("submit", "finish"):
            return
        asked = agent.asked if agent else []
        place = next((i for i, call in enumerate(asked) if call.name == instance.name), None)
        payload = Tool(
            name=instance.name,
            call_id=None if place is None else asked.pop(place).id,
            type="function",
            description=instance.desc,
        )
        turn = agent.turn if agent else None
        self._enter(call_id, self._host.start(payload, parent=turn, input=inputs.get("kwargs")))

    @guarded("ending a DSPy tool")
    def on_tool_end(self, call_id: str, outputs: Any, exception: Any = None) -> None:
        if (tool := self._scopes.pop(call_id, None)) is not None:
            if exception is None:
                tool.record(output=outputs)
            tool.finish(exception)

    @guarded("starting a DSPy model call")
    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        prompt = inputs.get("prompt") or inputs.get("messages")
        options = instance.kwargs | (inputs.get("options") or inputs.get("kwargs") or {})
        settings = {name: read(read(prompt, "config") or options, name) for name in _SETTINGS}
        provider, model = _provider_and_model(instance.model)
        scope = self._host.start(
            Chat(model=model, provider=provider, **settings),
            input=read(prompt, "messages") or prompt,
            system=read(prompt, "system"),
            tools=read(prompt, "tools") or None,
        )
        self._enter(call_id, scope)

    @guarded("starting DSPy embeddings")
    def on_embedding_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        is_hosted = isinstance(instance.model, str)
        provider, model = _provider_and_model(instance.model) if is_hosted else (None, None)
        payload = Embeddings(model=model, provider=provider)
        self._enter(call_id, self._host.start(payload, input=inputs.get("inputs")))

    def on_lm_end(self, call_id: str, outputs: Any, exception: Any = None) -> None:
        if (scope := self._scopes.pop(call_id, None)) is not None:
            scope.finish(exception)

    on_embedding_end = on_lm_end


def _provider_and_model(given: str) -> tuple[str | None, str]:
    provider, slash, model = given.partition("/")
    return (provider_name(provider), model) if slash else (None, given)


def _main_fields(fields: dict[str, Any]) -> Any:
    """A signature's fields, or the value alone if there is only one."""
    kept = {name: value for name, value in fields.items() if name not in _INTERMEDIATE_FIELDS}
    return next(iter(kept.values())) if len(kept) == 1 else kept or None


def _record_reply(chat: Scope, result: Any) -> None:
    responses = result.responses
    chat.record(
        output=[response.message for response in responses] or result.outputs,
        usage=wire.CHAT_COMPLETIONS.reply({"usage": result.usage}).usage,
        cached=result.cache_hit or None,
        finish_reason=tuple(response.finish_reason for response in responses) or None,
        response_id=responses[0].id if responses else None,
        response_model=result.response_model,
    )


def _record_raw(chat: Scope, response: Any) -> None:
    """Records LiteLLM's raw reply, which is what older releases of DSPy pass on."""
    api = wire.CHAT_COMPLETIONS if read(response, "choices") else wire.RESPONSES
    chat.record(**api.reply(response).fields(), cached=read(response, "cache_hit") or None)
