"""Turns one run of a Pydantic AI agent into scopes."""

from __future__ import annotations

import sys
from asyncio import CancelledError
from time import time_ns
from typing import Any

from msgspec.structs import replace
from pydantic_ai import DeferredToolRequests, exceptions

from runspan._core.events import (
    Billing,
    Chat,
    Dispatch,
    Fallback,
    ModelUsage,
    Retry,
    Tool,
    Turn,
    Usage,
)
from runspan._core.wire import class_name, parse_json, provider_name, read
from runspan._record.integrations import Host, Scope, guarded

_SETTINGS = (
    "max_tokens",
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "stop_sequences",
)
_RETRIES = (exceptions.ModelRetry, exceptions.ToolRetryError)
_OF_MODELS = (exceptions.ModelAPIError, exceptions.UnexpectedModelBehavior)
# The classes that a model's client raises, by their modules, which may not be loaded.
_OF_CLIENTS = {
    "anthropic": "APIError",
    "botocore.exceptions": "ClientError",
    "google.genai.errors": "APIError",
    "httpx": "TransportError",
    "httpx2": "TransportError",
    "openai": "APIError",
}


def includes_content(agent: Any) -> bool:
    """False if the library's own tracing has been told to keep content out."""
    settings = read(agent, "instrument") or read(agent, "_instrument_default")
    return read(settings, "include_content") is not False


class TracedAgentRun:
    """The scopes of one run: the agent, its current turn, and that turn's chat and tools."""

    def __init__(self, host: Host, *, content: bool) -> None:
        self.report = host.report
        self._content = content
        self._host = host
        self._agent: Scope | None = None
        self._turn: Scope | None = None
        self._waiting: set[str] = set()  # the calls whose spans say so already
        self._stream: tuple[Any, float | None] = (None, None)
        self._retries = 0
        self._stopped_chat: tuple[Scope, int | None] | None = None

    @guarded("starting a Pydantic AI run")
    def start(self, ctx: Any) -> None:
        name = read(ctx.agent, "name") or "agent"
        payload = Dispatch(name=name, model=read(ctx.model, "model_name"))
        prompt = ctx.prompt
        if isinstance(prompt, list | tuple):  # texts and attachments
            prompt = [{"role": "user", "parts": prompt}]
        options = {"input": prompt, "session": read(ctx, "conversation_id")}
        options["content"] = self._content
        options["labels"] = self._host.labels(read(ctx, "metadata"))
        earlier = read(ctx.messages[-1], "run_id") if ctx.messages else None
        self._agent = self._host.start(payload, resumes=earlier, **options)
        self._agent.enter(may_end_elsewhere=True)

    def end(self, ctx: Any, result: Any, error: BaseException | None) -> None:
        if self._agent is not None:
            if error is None:
                self._record_result(self._agent, ctx, result)
            self._finish(self._agent, error)

    @guarded("reading a Pydantic AI result")
    def _record_result(self, agent: Scope, ctx: Any, result: Any) -> None:
        """Records the answer, or pauses the run if tool calls are deferred."""
        output = result.output
        if not isinstance(output, DeferredToolRequests):
            agent.record(output=output)
            return
        for call in (*output.approvals, *output.calls):
            if call.tool_call_id not in self._waiting:
                self._not_run(call, outcome="paused")
        if self._turn is not None:
            self._turn.record(outcome="paused")
        self._host.pause(agent, key=ctx.run_id, reason="approval" if output.approvals else "input")

    @guarded("ending a Pydantic AI run")
    def _finish(self, agent: Scope, error: BaseException | None) -> None:
        self._finish_stopped_chat(error)
        if self._turn is not None:
            self._turn.finish(error)
        if isinstance(error, exceptions.UsageLimitExceeded):
            agent.record(reason="budget_exceeded")
        agent.finish(error)

    def _finish_stopped_chat(self, cause: BaseException | None) -> None:
        """Ends a chat that was cancelled, as failed if `cause` is the model's.

        A streamed request is cancelled whatever stopped it, so only the run's own error shows why.
        """
        stopped, self._stopped_chat = self._stopped_chat, None
        if stopped is not None:
            chat, stopped_ns = stopped
            chat.record(error=cause if _is_from_a_model(cause) else CancelledError())
            chat.finish(at=stopped_ns)

    def _not_run(self, call: Any, **result: Any) -> None:
        """Adds a span for a tool call that never ran."""
        if (tool := self.start_tool(call, None)) is not None:
            tool.record(**result)
            tool.finish()

    @guarded("starting a Pydantic AI model call")
    def start_chat(self, ctx: Any, request: Any) -> Scope:
        """Ends the previous turn, and starts the next one with its chat."""
        host = self._host
        self._finish_stopped_chat(None)
        if self._turn is not None:
            self._turn.finish()
        elif request.messages:
            for part in request.messages[-1].parts:
                if read(part, "outcome") == "denied":
                    self._not_run(part, outcome="rejected")
        if ctx.retry > self._retries and self._agent is not None:  # Its output was refused.
            self._retries = ctx.retry
            self._agent.note(Retry(attempt=ctx.retry + 1))
        self._turn, self._stream = host.start(Turn(), parent=self._agent), (None, None)
        model, settings = request.model, request.model_settings or {}
        parameters = {name: settings[name] for name in _SETTINGS if name in settings}
        model = (read(model, "models") or [model])[0]  # A fallback starts with its first.
        payload = Chat(
            model=model.model_name,
            provider=provider_name(model.system),
            stream=read(request, "streaming") or None,
            **parameters,
        )
        content = {"input": request.messages} if host.content else {}
        if content:
            content["system"] = read(request.messages[-1], "instructions")
            content["tools"] = request.model_request_parameters.function_tools or None
        return host.start(payload, parent=self._turn, **content).enter()

    def streamed(self, response: Any, time_to_first_chunk: float | None) -> None:
        self._stream = response, time_to_first_chunk

    @guarded("ending a Pydantic AI model call")
    def end_chat(
        self, ctx: Any, chat: Scope | None, request: Any, response: Any, error: BaseException | None
    ) -> None:
        if chat is None:
            return
        self._record_chat(chat, response or self._stream[0])
        if isinstance(error, CancelledError) and self._agent is not None and self._agent.is_open:
            chat.leave()
            self._stopped_chat = chat, time_ns()
            return
        chat.finish(error)
        offered = request.model_request_parameters
        for part in read(response, "parts") or ():
            if part.part_kind == "tool-call" and not _is_known(part.tool_name, ctx, offered):
                self._not_run(part, error=True, error_type="unknown_tool")

    @guarded("reading a Pydantic AI model call")
    def _record_chat(self, chat: Scope, response: Any) -> None:
        chat.record(time_to_first_chunk=self._stream[1])
        if response is None:
            return
        failed = read(response, "failed_attempts") or ()
        for attempt in failed:
            if attempt.kind == "fallback":
                chat.note(Fallback("model", attempt.model_name, chat.name, "error"))
        usage = _usage([response.usage, *(attempt.usage for attempt in failed if attempt.usage)])
        others = tuple(
            ModelUsage(attempt.model_name, replace(spent, cost=None))
            for attempt in failed
            if attempt.model_name != response.model_name and (spent := _usage([attempt.usage]))
        )
        chat.record(
            usage=usage,
            billing=Billing(other_models=others) if others else None,
            cost_source="estimated" if usage and usage.cost else None,
            response_id=response.provider_response_id,
            response_model=response.model_name,
            finish_reason=response.finish_reason,
            outcome="cancelled" if read(response, "state") == "interrupted" else None,
            output=[response],
        )

    @guarded("starting a Pydantic AI tool")
    def start_tool(self, call: Any, definition: Any) -> Scope:
        given = read(call, "args")
        payload = Tool(
            name=call.tool_name,
            call_id=call.tool_call_id,
            type="function",
            description=read(definition, "description"),
        )
        arguments = parse_json(given) or given if isinstance(given, str) else given
        return self.start_in_turn(payload, arguments).enter()

    def start_in_turn(self, payload: Tool, arguments: Any) -> Scope:
        return self._host.start(payload, parent=self._turn or self._agent, input=arguments)

    @guarded("ending a Pydantic AI tool")
    def end_tool(
        self,
        ctx: Any,
        tool: Scope | None,
        result: Any,
        error: BaseException | None,
        retried: bool = False,
    ) -> None:
        if tool is None:
            return
        try:
            retried = retried or isinstance(error, _RETRIES)
            if isinstance(error, exceptions.ToolRetryError) and error.__cause__ is not None:
                error = error.__cause__
            if error is None:
                tool.record(output=getattr(result, "return_value", result))
            elif isinstance(error, exceptions.ApprovalRequired | exceptions.CallDeferred):
                self._waiting.add(ctx.tool_call_id)
            if retried or ctx.retry:
                self._host.past_attempt(tool, ctx.retry + 1, error)
            if retried and error is not None and ctx.retry < ctx.max_retries:
                most = ctx.max_retries + 1
                tool.note(Retry(ctx.retry + 2, max_attempts=most, error_type=class_name(error)))
        finally:
            tool.finish(error)


def _is_from_a_model(error: BaseException | None) -> bool:
    loaded = (getattr(sys.modules.get(module), name, ()) for module, name in _OF_CLIENTS.items())
    return isinstance(error, (*_OF_MODELS, *loaded))


def _is_known(name: str, ctx: Any, offered: Any) -> bool:
    """Whether the agent has a tool of this name."""
    if name in (read(ctx, "tool_manager", "tools") or ()):
        return True
    return any(tool.name == name for tool in (*offered.function_tools, *offered.output_tools))


def _usage(spent: list[Any]) -> Usage | None:
    """The sum of the usages. Pydantic AI has 0 for unknown, and its cost is its own estimate."""

    def total(*path: str) -> Any:
        return sum(read(usage, *path) or 0 for usage in spent) or None

    if not (total("input_tokens") or total("output_tokens")):
        return None
    return Usage(
        input=total("input_tokens") or 0,
        output=total("output_tokens") or 0,
        cache_read=total("cache_read_tokens"),
        cache_write=total("cache_write_tokens"),
        reasoning=total("output_reasoning_tokens") or total("details", "reasoning_tokens"),
        cost=float(total("cost") or 0) or None,
    )
