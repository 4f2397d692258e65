"""Traces the OpenAI Agents SDK, through a processor and patches for what its spans lack."""

from __future__ import annotations

import sys
from typing import Any

from agents import run
from agents.tracing.spans import SpanImpl

from runspan._core.events import Tool
from runspan._core.wire import read
from runspan._record.integrations import Host
from runspan._record.integrations.openai_agents import facts, registration
from runspan._record.integrations.openai_agents.processor import Processor


def install(host: Host) -> None:
    processor = Processor(host)
    registration.register(host, processor)
    _hook_runs(host, processor)
    _hook_tools(host, processor)


def _internal(module: str) -> Any:
    return sys.modules.get(f"agents.{module}")


def _resolver() -> Any:
    """The module, or in older releases the class, that acts on a model's answer."""
    return _internal("run_internal.turn_resolution") or read(_internal("_run_impl"), "RunImpl")


def _hook_runs(host: Host, processor: Processor) -> None:
    """Patches the runner to learn each run's question, prompts and final answer."""

    async def run_whole(wrapped: Any, runner: Any, args: Any, kwargs: Any) -> Any:
        with facts.running(args, kwargs):
            return await wrapped(*args, **kwargs)

    def run_streamed(wrapped: Any, runner: Any, args: Any, kwargs: Any) -> Any:
        with facts.running(args, kwargs):
            return wrapped(*args, **kwargs)

    async def model_input(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        """Keeps the prompt, which the SDK's span gets only if the call succeeds."""
        prompt = await wrapped(*args, **kwargs)
        if (current := facts.current_run.get()) is not None:
            current.prompt, current.agent = prompt, kwargs.get("agent")
        return prompt

    def final_output(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if (current := facts.current_run.get()) is not None:
            current.answer = kwargs.get("final_output")
        return wrapped(*args, **kwargs)

    host.patch(run.AgentRunner, "run", run_whole)
    host.patch(run.AgentRunner, "run_streamed", run_streamed)
    if (run_loop := _internal("run_internal.run_loop")) is not None:
        host.patch(run_loop, "maybe_filter_model_input", model_input, optional=True)
        host.patch(_resolver(), "execute_final_output_step", final_output, optional=True)
    else:
        host.patch(run.AgentRunner, "_maybe_filter_model_input", model_input, optional=True)
        host.patch(_resolver(), "execute_final_output", final_output, optional=True)


def _hook_tools(host: Host, processor: Processor) -> None:
    """Patches tool execution to learn of approvals, refusals, hand-offs and exceptions."""

    async def run_tool(wrapped: Any, executor: Any, args: Any, kwargs: Any) -> Any:
        token = facts.current_tool.set(kwargs.get("func_tool"))
        try:
            return await wrapped(*args, **kwargs)
        finally:
            facts.current_tool.reset(token)

    async def approval(wrapped: Any, executor: Any, args: Any, kwargs: Any) -> Any:
        """Notes a call that did not run. On the SDK's span it seems to return None."""
        result = await wrapped(*args, **kwargs)
        if result is not None:
            waiting = read(result, "run_item", "type") == "tool_approval_item"
            processor.not_run(kwargs.get("span_fn"), waiting=waiting)
        return result

    def rejection(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        """Adds a span for a call that is declined on resuming, as the SDK makes none."""
        processor.declined(args[1] if len(args) > 1 else kwargs.get("tool_call"))
        return wrapped(*args, **kwargs)

    def mcp_result(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        result, tool = kwargs.get("result"), host.current()
        if tool and tool.kind == "tool" and (read(result, "is_error") or read(result, "isError")):
            tool.record(error=True, error_type="tool_error")
        return wrapped(*args, **kwargs)

    async def hand_off(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        asked = next(iter(kwargs.get("run_handoffs") or ()), None)
        if asked is None or host.current() is None:
            return await wrapped(*args, **kwargs)
        payload = Tool(
            name=read(asked, "handoff", "tool_name"),
            call_id=read(asked, "tool_call", "call_id"),
            type="function",
            transfer_to=read(asked, "handoff", "agent_name"),
            transfer_mode="pass_control",
        )
        with host.start(payload, input=facts.arguments(read(asked, "tool_call", "arguments"))):
            return await wrapped(*args, **kwargs)

    def set_error(wrapped: Any, span: Any, args: Any, kwargs: Any) -> Any:
        """Keeps the exception that is being handled, of which the span gets only a text."""
        processor.raised(span, sys.exc_info()[1])
        return wrapped(*args, **kwargs)

    executor = read(_internal("run_internal.tool_execution"), "_FunctionToolBatchExecutor")
    mcp = read(_internal("mcp.util"), "MCPUtil")
    host.patch(SpanImpl, "set_error", set_error, optional=True)
    host.patch(executor, "_run_single_tool", run_tool, optional=True)
    host.patch(executor, "_maybe_execute_tool_approval", approval, optional=True)
    host.patch(_resolver(), "function_rejection_item", rejection, optional=True)
    host.patch(_resolver(), "execute_handoffs", hand_off, optional=True)
    host.patch(mcp, "_extract_custom_data", mcp_result, optional=True)
