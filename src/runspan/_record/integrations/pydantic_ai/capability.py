"""Gives every run a capability that traces it."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

from pydantic_ai import Agent, _instrumentation
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, abstract

from runspan._core.events import Tool
from runspan._core.wire import read
from runspan._record.integrations import Host
from runspan._record.integrations.pydantic_ai.run import TracedAgentRun, includes_content

_capture_stream = getattr(_instrumentation, "model_response_span_capture", None)


def trace_runs(host: Host) -> None:
    def iterate(wrapped: Any, agent: Any, args: Any, kwargs: Any) -> Any:
        tracing = Tracing(TracedAgentRun(host, content=includes_content(agent)))
        capabilities = [*(kwargs.get("capabilities") or ()), tracing]
        return wrapped(*args, **kwargs | {"capabilities": capabilities})

    def resolve(wrapped: Any, agent: Any, args: Any, kwargs: Any) -> Any:
        """Puts our capability in the place of the library's own tracing."""
        if "instrumentation_cap" in kwargs and not (args and read(args[0], "realtime")):
            content = read(kwargs["instrumentation_cap"], "settings", "include_content")
            run = TracedAgentRun(host, content=content is not False)
            kwargs = {**kwargs, "instrumentation_cap": Tracing(run)}
        return wrapped(*args, **kwargs)

    host.patch(Agent, "_resolve_run_capabilities", resolve, optional=True)
    if not hasattr(Agent, "_resolve_run_capabilities"):
        host.patch(Agent, "iter", iterate)


class Tracing(AbstractCapability[Any]):
    """Hooks into one agent run, and passes each step on to `TracedAgentRun`, which cannot raise."""

    def __init__(self, run: TracedAgentRun) -> None:
        super().__init__()
        self._run = run

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def durable_traits(self) -> abstract.DurableTraits:
        return abstract.DurableTraits(safe_at_runtime=True)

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
            run.end_chat(ctx, chat, request_context, None, error)
            raise
        run.end_chat(ctx, chat, request_context, response, None)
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

    async def wrap_output_process(
        self, ctx: Any, *, output_context: Any, output: Any, handler: Any
    ) -> Any:
        if not output_context.has_function:
            return await handler(output)
        call = output_context.tool_call
        name = read(call, "tool_name") or output_context.function_name
        payload = Tool(name=name, call_id=read(call, "tool_call_id"), type="function")
        with self._run.start_in_turn(payload, output) as tool:
            tool.record(output=(result := await handler(output)))
            return result
