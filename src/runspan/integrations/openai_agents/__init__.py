"""The OpenAI Agents SDK: a tracing processor, and hooks for what its spans do not tell."""

from __future__ import annotations

from typing import Any

from agents import ToolApprovalItem, run, tracing
from agents.mcp.util import MCPUtil
from agents.run_internal import run_loop, tool_execution, turn_resolution
from agents.tracing.provider import DefaultTraceProvider

from runspan.events import Tool
from runspan.integrations import Host
from runspan.integrations.openai_agents import facts
from runspan.integrations.openai_agents.processor import Processor
from runspan.wire import read


def install(host: Host) -> None:
    processor = Processor(host)
    tracing.add_trace_processor(processor)
    host.on_removal(lambda: tracing.remove_trace_processor(processor))

    def set_processors(wrapped: Any, provider: Any, args: Any, kwargs: Any) -> None:
        """Users call this to stop the uploads to OpenAI, and do not mean to stop us."""
        wrapped(*args, **kwargs)
        provider.remove_processor(processor)
        provider.register_processor(processor)

    host.patch(DefaultTraceProvider, "set_processors", set_processors)
    _hook_runs(host, processor)
    _hook_tools(host, processor)


def _hook_runs(host: Host, processor: Processor) -> None:
    async def run_whole(wrapped: Any, runner: Any, args: Any, kwargs: Any) -> Any:
        with facts.running(args, kwargs):
            return await wrapped(*args, **kwargs)

    def run_streamed(wrapped: Any, runner: Any, args: Any, kwargs: Any) -> Any:
        with facts.running(args, kwargs):
            return wrapped(*args, **kwargs)

    async def model_input(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        """A span has the prompt only once its call has succeeded."""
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
    host.patch(run_loop, "maybe_filter_model_input", model_input, optional=True)
    host.patch(turn_resolution, "execute_final_output_step", final_output, optional=True)


def _hook_tools(host: Host, processor: Processor) -> None:
    async def run_tool(wrapped: Any, executor: Any, args: Any, kwargs: Any) -> Any:
        token = facts.current_tool.set(kwargs.get("func_tool"))
        try:
            return await wrapped(*args, **kwargs)
        finally:
            facts.current_tool.reset(token)

    async def approval(wrapped: Any, executor: Any, args: Any, kwargs: Any) -> Any:
        """On its span, a call that waits for approval looks like one that returned None."""
        result = await wrapped(*args, **kwargs)
        if result is not None:
            waiting = isinstance(read(result, "run_item"), ToolApprovalItem)
            processor.not_run(kwargs.get("span_fn"), waiting=waiting)
        return result

    def rejection(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        """A call that is declined on resuming gets no span from the SDK."""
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

    executor = getattr(tool_execution, "_FunctionToolBatchExecutor", object)
    host.patch(executor, "_run_single_tool", run_tool, optional=True)
    host.patch(executor, "_maybe_execute_tool_approval", approval, optional=True)
    host.patch(turn_resolution, "function_rejection_item", rejection, optional=True)
    host.patch(turn_resolution, "execute_handoffs", hand_off, optional=True)
    host.patch(MCPUtil, "_extract_custom_data", mcp_result, optional=True)
