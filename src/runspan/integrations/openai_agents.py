"""The OpenAI Agents SDK, through a tracing processor."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

from agents import ToolApprovalItem, tracing
from agents.run_internal import tool_execution, turn_resolution
from agents.tracing.provider import DefaultTraceProvider

from runspan.events import Chat, Dispatch, Operation, Permission, Phase, Start, Tool, Turn, Workflow
from runspan.integrations import Host, Step, guarded, openai_replies
from runspan.wire import parse_json, read

_CANCELLED = ("Function span cancelled", "Tool execution cancelled")
_SETTINGS = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "max_tokens")
_OPERATIONS = {
    "handoff": "agent.handoff",
    "guardrail": "guardrail.check",
    "mcp_tools": "mcp.list_tools",
}


def install(host: Host) -> None:
    processor = Processor(host)
    tracing.add_trace_processor(processor)
    host.on_removal(lambda: tracing.remove_trace_processor(processor))

    def set_processors(wrapped: Any, provider: Any, args: Any, kwargs: Any) -> None:
        """Users call this to stop the uploads to OpenAI, and do not mean to stop us."""
        wrapped(*args, **kwargs)
        provider.remove_processor(processor)
        provider.register_processor(processor)

    async def approval(wrapped: Any, executor: Any, args: Any, kwargs: Any) -> Any:
        """On its span, a call that waits for approval looks like one that returned None."""
        result = await wrapped(*args, **kwargs)
        if result is not None:
            processor.not_run(
                kwargs.get("span_fn"), isinstance(read(result, "run_item"), ToolApprovalItem)
            )
        return result

    def rejection(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        """A call that is declined on resuming gets no span from the SDK."""
        processor.declined(args[1] if len(args) > 1 else kwargs.get("tool_call"))
        return wrapped(*args, **kwargs)

    if hasattr(turn_resolution, "function_rejection_item"):
        host.patch(turn_resolution, "function_rejection_item", rejection)
    host.patch(DefaultTraceProvider, "set_processors", set_processors)
    executor = getattr(tool_execution, "_FunctionToolBatchExecutor", None)
    if hasattr(executor, "_maybe_execute_tool_approval"):
        host.patch(executor, "_maybe_execute_tool_approval", approval)


@dataclass(slots=True)
class _Open:
    """`handling` is the exception that the caller was already handling at the start."""

    scope: Step
    parent: _Open | None
    handling: BaseException | None
    agent: _Open | None = None
    answer: Any = None
    outcome: Any = None


class Processor(tracing.TracingProcessor):
    def __init__(self, host: Host) -> None:
        self.report = host.report
        self._host = host
        self._open: dict[str, _Open] = {}
        self._passed: dict[str, _Open | None] = {}  # spans that have no scope, and what is above

    @guarded("starting an OpenAI Agents trace")
    def on_trace_start(self, trace: Any) -> None:
        self._start(
            trace.trace_id,
            Workflow(trace.name),
            None,
            trace.trace_id,
            session=read(trace, "group_id"),
        )

    @guarded("ending an OpenAI Agents trace")
    def on_trace_end(self, trace: Any) -> None:
        if (opened := self._open.pop(trace.trace_id, None)) is not None:
            self._finish(opened, trace.trace_id, None)

    @guarded("starting an OpenAI Agents span")
    def on_span_start(self, span: Any) -> None:
        data, above = span.span_data, span.parent_id
        parent = self._open.get(above) or self._passed.get(above) or self._open.get(span.trace_id)
        # The SDK announces no trace when it resumes one, so the run's own span stands in.
        payload = Workflow(data.name) if data.type == "task" and parent is None else _payload(data)
        if payload is None:
            self._passed[span.span_id] = parent
        elif parent is None:
            session = read(tracing.get_current_trace(), "group_id")
            self._start(span.span_id, payload, None, span.trace_id, session=session)
        else:
            if parent.outcome == "paused" and data.type == "agent":
                parent.outcome = None  # resumed within the user's own `trace()`
            self._start(span.span_id, payload, parent, None)

    def _start(
        self, key: str, payload: Start, parent: _Open | None, resumes: Any, **options: Any
    ) -> None:
        scope = self._host.start(
            payload, parent=parent.scope if parent else None, resumes=resumes, **options
        )
        opened = self._open[key] = _Open(scope, parent, sys.exc_info()[1])
        opened.agent = opened if type(payload) is Dispatch else parent.agent if parent else None
        scope.enter(may_end_elsewhere=parent is None)

    @guarded("reading an OpenAI Agents call id")
    def on_function_tool_call_id(self, span: Any, call_id: str) -> None:
        if (opened := self._open.get(span.span_id)) is not None:
            opened.scope.record(call_id=call_id)

    @guarded("reading an OpenAI Agents approval")
    def not_run(self, span: Any, waiting: bool) -> None:
        opened = self._open.get(read(span, "span_id"))
        if opened is not None and not waiting:
            opened.outcome = "rejected"
        while opened is not None and waiting:
            opened.outcome, opened = "paused", opened.parent

    @guarded("reading an OpenAI Agents rejection")
    def declined(self, call: Any) -> None:
        if (above := self._host.current()) is not None:
            payload = Tool(read(call, "name"), read(call, "call_id"), "function")
            tool = self._host.start(payload, parent=above)
            tool.record(outcome="rejected")
            tool.finish()

    @guarded("ending an OpenAI Agents span")
    def on_span_end(self, span: Any) -> None:
        if (opened := self._open.pop(span.span_id, None)) is None:
            self._passed.pop(span.span_id, None)
            return
        self._record(opened, span.span_data)
        self._finish(opened, span.trace_id, span.error)

    @guarded("reading an OpenAI Agents span")
    def _record(self, opened: _Open, data: Any) -> None:
        scope, kind = opened.scope, data.type
        if kind == "function":
            scope.record(input=_arguments(data.input), output=data.output)
        elif kind in ("response", "generation"):
            self._record_chat(opened, data)
        elif kind == "agent":
            scope.record(output=opened.answer or None)
        elif kind == "guardrail":
            scope.note(Permission("halt" if data.triggered else "allow", rule_id=data.name))
        elif kind == "handoff" and data.to_agent:
            scope.note(Phase(data.to_agent))

    def _record_chat(self, opened: _Open, data: Any) -> None:
        content = self._host.content
        if data.type == "generation":
            fields = {"output": data.output, "tools": read(data, "tools")} if content else {}
        elif (response := data.response) is not None:
            fields = openai_replies.of_response(response, content)
            if opened.scope.name is None:
                fields["model"] = response.model
            if content:
                fields |= {"system": response.instructions, "tools": response.tools or None}
        else:
            fields = {}
        usage = fields.get("usage") or openai_replies.usage_of(data.usage)
        if usage is not None and (usage.input or usage.output):  # The SDK has 0 for unknown.
            fields["usage"] = usage
        if content:
            fields["input"] = data.input
            if (agent := opened.agent) is not None:
                if agent.answer is None:
                    agent.scope.record(input=_last_prompt(data.input))
                agent.answer = fields.get("output") or ()
        opened.scope.record(**fields)

    def _finish(self, opened: _Open, trace_id: str, error: Any) -> None:
        scope, raised = opened.scope, sys.exc_info()[1]
        raised = None if raised is opened.handling else raised
        if raised is None and opened.outcome == "paused" and opened.parent is None:
            self._host.pause(scope, key=trace_id, reason="approval")
        elif raised is None and opened.outcome is not None:
            scope.record(outcome=opened.outcome)
        elif raised is None and error is not None:
            _record_error(scope, error)
        if type(raised).__name__ == "MaxTurnsExceeded":
            scope.record(reason="max_attempts")
        opened.agent = None
        scope.finish(raised)

    def shutdown(self) -> None:
        """The providers are the user's."""

    def force_flush(self) -> None:
        self._host.telemetry.flush()


def _payload(data: Any) -> Start | None:
    kind = data.type
    if kind == "function":
        return Tool(data.name, type="function")
    if kind == "turn":
        return Turn()
    if kind == "response":
        return Chat(provider="openai")
    if kind == "generation":
        settings = data.model_config or {}
        provider = None if settings.get("model_impl") else "openai"
        return Chat(data.model, provider, **{name: settings.get(name) for name in _SETTINGS})
    if kind == "agent":
        return Dispatch(data.name)
    if kind == "custom":
        return Operation(data.name)
    return Operation(_OPERATIONS[kind]) if kind in _OPERATIONS else None


def _arguments(text: Any) -> Any:
    return (parse_json(text) if isinstance(text, str) else None) or text or None


def _last_prompt(items: Any) -> Any:
    if not isinstance(items, list):
        return items
    return next(([item] for item in reversed(items) if read(item, "role") == "user"), None)


def _record_error(scope: Step, error: Any) -> None:
    """The SDK keeps no exception, only a message."""
    if error.get("message") in _CANCELLED:
        scope.record(outcome="cancelled")
    else:
        kind = "tool_error" if scope.kind == "tool" else "_OTHER"
        scope.record(
            error=read(error, "data", "error") or error.get("message") or True, error_type=kind
        )
