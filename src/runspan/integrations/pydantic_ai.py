"""Pydantic AI, through a capability that takes the place of its own instrumentation."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

from pydantic_ai import Agent, DeferredToolRequests, _instrumentation, exceptions
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.capabilities.abstract import DurableTraits

from runspan.events import Chat, Dispatch, Retry, Tool, Turn, Usage
from runspan.integrations import Host, Step, guarded
from runspan.wire import class_name, parse_json, read

_SETTINGS = (
    "max_tokens",
    "temperature",
    "top_p",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "stop_sequences",
)
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google-gla": "gcp.gemini",
    "google": "gcp.gemini",
    "google-vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
}
_RETRIES = (exceptions.ModelRetry, exceptions.ToolRetryError)
_capture_stream = getattr(_instrumentation, "model_response_span_capture", None)


def install(host: Host) -> None:
    host.control_flow |= {
        exceptions.ApprovalRequired: "paused",
        exceptions.CallDeferred: "paused",
        exceptions.SkipToolExecution: "done",
        exceptions.SkipModelRequest: "done",
        exceptions.RunTimedOut: "failed",
        exceptions.RunCancelled: "cancelled",
    }

    def resolve(wrapped: Any, agent: Any, args: Any, kwargs: Any) -> Any:
        """No public hook adds a capability to every agent."""
        if "instrumentation_cap" in kwargs and not (args and read(args[0], "realtime")):
            kwargs = {**kwargs, "instrumentation_cap": Tracing(_Run(host))}
        return wrapped(*args, **kwargs)

    host.patch(Agent, "_resolve_run_capabilities", resolve)


class Tracing(AbstractCapability[Any]):
    """The control flow of one run. All that could fail is in `_Run`, behind its guards."""

    def __init__(self, run: _Run) -> None:
        super().__init__()
        self._run = run

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def durable_traits(self) -> DurableTraits:
        return DurableTraits(safe_at_runtime=True)

    async def wrap_run(self, ctx: Any, *, handler: Any) -> Any:
        self._run.start(ctx)
        try:
            result = await handler()
        except BaseException as error:
            self._run.end(ctx, None, error)
            raise
        self._run.end(ctx, result, None)
        return result

    async def wrap_model_request(self, ctx: Any, *, request_context: Any, handler: Any) -> Any:
        run = self._run
        chat = run.start_chat(ctx, request_context)
        streaming = _capture_stream and read(request_context, "streaming")
        try:
            with (
                _capture_stream(request_context, run.streamed)
                if _capture_stream and streaming
                else nullcontext()
            ):
                response = await handler(request_context)
        except BaseException as error:
            run.end_chat(chat, request_context, None, error)
            raise
        run.end_chat(chat, request_context, response, None)
        return response

    async def wrap_tool_execute(
        self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        tool = self._run.start_tool(call, tool_def)
        try:
            result = await handler(args)
        except BaseException as error:
            self._run.end_tool(ctx, tool, None, error)
            raise
        self._run.end_tool(ctx, tool, result, None)
        return result

    async def on_tool_validate_error(
        self, ctx: Any, *, call: Any, tool_def: Any, args: Any, error: Any
    ) -> Any:
        self._run.end_tool(ctx, self._run.start_tool(call, tool_def), None, error, retried=True)
        raise error


class _Run:
    def __init__(self, host: Host) -> None:
        self.report = host.report
        self._host = host
        self._agent: Step | None = None
        self._turn: Step | None = None
        self._waiting: set[str] = set()  # the calls whose spans say so already
        self._stream: tuple[Any, float | None] = (None, None)
        self._retries = 0

    @guarded("starting a Pydantic AI run")
    def start(self, ctx: Any) -> None:
        payload = Dispatch(read(ctx.agent, "name") or "agent", model=read(ctx.model, "model_name"))
        options = {"input": ctx.prompt, "session": ctx.conversation_id}
        earlier = read(ctx.messages[-1], "run_id") if ctx.messages else None
        self._agent = self._host.start(payload, resumes=earlier, **options)
        self._agent.enter(may_end_elsewhere=True)

    def end(self, ctx: Any, result: Any, error: BaseException | None) -> None:
        if self._agent is not None:
            if error is None:
                self._record_result(self._agent, ctx, result)
            self._finish(self._agent, error)

    @guarded("reading a Pydantic AI result")
    def _record_result(self, agent: Step, ctx: Any, result: Any) -> None:
        output = result.output
        if not isinstance(output, DeferredToolRequests):
            agent.record(output=output)
            return
        for call in (*output.approvals, *output.calls):
            if call.tool_call_id not in self._waiting:
                self._not_run(call, "paused")
        if self._turn is not None:
            self._turn.record(outcome="paused")
        self._host.pause(agent, key=ctx.run_id, reason="approval" if output.approvals else "input")

    @guarded("ending a Pydantic AI run")
    def _finish(self, agent: Step, error: BaseException | None) -> None:
        if self._turn is not None:
            self._turn.finish(error)
        if isinstance(error, exceptions.UsageLimitExceeded):
            agent.record(reason="budget_exceeded")
        agent.finish(error)

    def _not_run(self, call: Any, outcome: Any) -> None:
        if (tool := self.start_tool(call, None)) is not None:
            tool.record(outcome=outcome)
            tool.finish()

    @guarded("starting a Pydantic AI model call")
    def start_chat(self, ctx: Any, request: Any) -> Step:
        host = self._host
        if self._turn is not None:
            self._turn.finish()
        elif request.messages:
            for part in request.messages[-1].parts:
                if read(part, "outcome") == "denied":
                    self._not_run(part, "rejected")
        if ctx.retry > self._retries and self._agent is not None:  # Its output was refused.
            self._retries = ctx.retry
            self._agent.note(Retry(ctx.retry + 1))
        self._turn, self._stream = host.start(Turn(), parent=self._agent), (None, None)
        model, settings = request.model, request.model_settings or {}
        parameters = {name: settings[name] for name in _SETTINGS if name in settings}
        provider = _PROVIDERS.get(model.system, model.system)
        payload = Chat(model.model_name, provider, request.streaming or None, **parameters)
        chat = host.start(payload, parent=self._turn)
        chat.enter()
        return chat

    def streamed(self, response: Any, time_to_first_chunk: float | None) -> None:
        self._stream = response, time_to_first_chunk

    @guarded("ending a Pydantic AI model call")
    def end_chat(
        self, chat: Step | None, request: Any, response: Any, error: BaseException | None
    ) -> None:
        if chat is not None:
            self._record_chat(chat, request, response or self._stream[0])
            chat.finish(error)

    @guarded("reading a Pydantic AI model call")
    def _record_chat(self, chat: Step, request: Any, response: Any) -> None:
        fields: dict[str, Any] = {"time_to_first_chunk": self._stream[1]}
        if response is not None:
            fields |= {
                "usage": _usage(response.usage),
                "response_id": response.provider_response_id,
                "response_model": response.model_name,
                "finish_reason": response.finish_reason,
                "outcome": "cancelled" if read(response, "state") == "interrupted" else None,
            }
        if self._host.content:
            fields |= {
                "input": request.messages,
                "system": read(request.messages[-1], "instructions"),
                "tools": request.model_request_parameters.function_tools or None,
                "output": response and [response],
            }
        chat.record(**fields)

    @guarded("starting a Pydantic AI tool")
    def start_tool(self, call: Any, definition: Any) -> Step:
        given = read(call, "args")
        payload = Tool(
            call.tool_name, call.tool_call_id, "function", read(definition, "description")
        )
        arguments = parse_json(given) or given if isinstance(given, str) else given
        tool = self._host.start(payload, parent=self._turn or self._agent, input=arguments)
        tool.enter()
        return tool

    @guarded("ending a Pydantic AI tool")
    def end_tool(
        self,
        ctx: Any,
        tool: Step | None,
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
                tool.note(Retry(ctx.retry + 2, ctx.max_retries + 1, error_type=class_name(error)))
        finally:
            tool.finish(error)


def _usage(usage: Any) -> Usage | None:
    """Pydantic AI has 0 for unknown."""
    if not (usage.input_tokens or usage.output_tokens):
        return None
    reasoning = read(usage, "output_reasoning_tokens") or usage.details.get("reasoning_tokens")
    cost = read(usage, "cost")
    cache = usage.cache_read_tokens or None, usage.cache_write_tokens or None
    return Usage(
        usage.input_tokens,
        usage.output_tokens,
        *cache,
        reasoning or None,
        float(cost) if cost else None,
    )
