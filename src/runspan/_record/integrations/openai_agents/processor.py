"""Turns the SDK's traces and spans into scopes."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any, Final

from agents import tracing

from runspan._core.events import Chat, Dispatch, Permission, Phase, Start, Tool, Workflow
from runspan._core.wire import read
from runspan._record.integrations import Host, Scope, guarded
from runspan._record.integrations.openai_agents import facts

_CANCELLED = ("Function span cancelled", "Tool execution cancelled")
_TOO_MANY_TURNS: Final = ("max_attempts", "agents.exceptions.MaxTurnsExceeded")
_TRIPPED: Final = ("guard", "guardrail_tripped")


@dataclass(slots=True)
class _Open:
    """One of the SDK's open traces or spans, with its scope."""

    scope: Scope
    parent: _Open | None
    run: facts.RunnerCall | None
    handling: BaseException | None  # the exception that the caller was handling at the start
    is_whole_run: bool  # an agent or a workflow, which has the run's question, answer and failure
    outcome: Any = None
    error: BaseException | None = None  # what a tool raised


class Processor(tracing.TracingProcessor):
    """The tracing processor that the SDK calls."""

    def __init__(self, host: Host) -> None:
        self.report = host.report
        self.is_idle = False
        self._host = host
        self._open: dict[str, _Open] = {}
        self._passed: dict[str, _Open | None] = {}  # spans with no scope, and what is above them

    @guarded("starting an OpenAI Agents trace")
    def on_trace_start(self, trace: Any) -> None:
        if not self.is_idle:
            self._start_root(trace.trace_id, Workflow(name=trace.name), trace)

    @guarded("ending an OpenAI Agents trace")
    def on_trace_end(self, trace: Any) -> None:
        if (opened := self._open.pop(trace.trace_id, None)) is not None:
            self._finish(opened, trace.trace_id, None)

    @guarded("starting an OpenAI Agents span")
    def on_span_start(self, span: Any) -> None:
        if self.is_idle:
            return
        data, above = span.span_data, span.parent_id
        parent = self._open.get(above) or self._passed.get(above) or self._open.get(span.trace_id)
        payload = facts.payload_of(data, facts.current_run.get())
        if data.type == "task" and parent is None:  # The SDK announces no trace that it resumes.
            payload = Workflow(name=data.name)
        if payload is None:
            self._passed[span.span_id] = parent
        elif parent is None:
            self._start_root(span.span_id, payload, tracing.get_current_trace())
        else:
            if parent.outcome == "paused" and data.type == "agent":
                parent.outcome = None  # resumed within the user's own `trace()`
            scope = self._host.current() if data.type == "handoff" else None
            self._start(span.span_id, payload, parent, parent=scope or parent.scope)

    def _start_root(self, key: str, payload: Start, trace: Any) -> None:
        labels = self._host.labels(read(trace, "metadata"))
        session, trace_id = read(trace, "group_id"), read(trace, "trace_id")
        self._start(key, payload, None, resumes=trace_id, session=session, labels=labels)

    def _start(self, key: str, payload: Start, above: _Open | None, **options: Any) -> None:
        run, is_whole_run = facts.current_run.get(), type(payload) in (Dispatch, Workflow)
        if run is not None and is_whole_run:
            options["input"] = run.question
            if not run.content:
                options["content"] = False
        elif run is not None and type(payload) is Chat and run.prompt is not None:
            options |= {"input": run.prompt.input, "system": run.prompt.instructions}
            run.prompt = None
        scope = self._host.start(payload, **options).enter(may_end_elsewhere=above is None)
        self._open[key] = _Open(
            scope=scope,
            parent=above,
            run=run,
            handling=sys.exc_info()[1],
            is_whole_run=is_whole_run,
        )

    @guarded("reading an OpenAI Agents call id")
    def on_function_tool_call_id(self, span: Any, call_id: str) -> None:
        if (opened := self._open.get(span.span_id)) is not None:
            opened.scope.record(call_id=call_id)

    def raised(self, span: Any, error: BaseException | None) -> None:
        """Keeps the exception that a tool's span has just been told of."""
        opened = self._open.get(span.span_id)
        if opened is not None and opened.scope.kind == "tool" and error is not opened.handling:
            opened.error = opened.error or error

    @guarded("reading an OpenAI Agents approval")
    def not_run(self, span: Any, *, waiting: bool) -> None:
        """Marks a call as rejected or, if it is `waiting`, it and all above it as paused."""
        opened = self._open.get(read(span, "span_id"))
        if opened is not None and not waiting:
            opened.outcome = "rejected"
        while opened is not None and waiting:
            opened.outcome, opened = "paused", opened.parent

    @guarded("reading an OpenAI Agents rejection")
    def declined(self, call: Any) -> None:
        """Adds a span for a call that a person has declined."""
        if (above := self._host.current()) is not None:
            self._add_call(above, read(call, "name"), read(call, "call_id"), outcome="rejected")

    def _add_call(self, above: Scope, name: str, call_id: str | None, **result: Any) -> None:
        tool = self._host.start(Tool(name=name, call_id=call_id, type="function"), parent=above)
        tool.record(**result)
        tool.finish()

    @guarded("ending an OpenAI Agents span")
    def on_span_end(self, span: Any) -> None:
        if (opened := self._open.pop(span.span_id, None)) is None:
            self._passed.pop(span.span_id, None)
            return
        error, run = span.error, opened.run
        self._record(opened, span.span_data)
        if read(error, "message") == "Tool not found":
            name, error = error["data"]["tool_name"], None
            call_id = run.claim_call(name, None) if run else None
            self._add_call(opened.scope, name, call_id, error=True, error_type="unknown_tool")
        elif read(error, "message") == "Max turns exceeded" and run is not None:
            opened.scope.record(reason="max_attempts")
            if not read(run.handled, "max_turns"):
                run.failure = _TOO_MANY_TURNS
        self._finish(opened, span.trace_id, error)
        if error and span.span_data.type == "handoff" and (tool := self._host.current()):
            tool.record(error=True, error_type="tool_error")

    @guarded("reading an OpenAI Agents span")
    def _record(self, opened: _Open, data: Any) -> None:
        """Records the data of a span that has ended."""
        scope, kind, run = opened.scope, data.type, opened.run
        if kind == "function":
            if run is not None and not scope.has("call_id"):
                scope.record(call_id=run.claim_call(data.name, data.input))
            scope.record(input=facts.arguments(data.input))
            is_withheld = data.input is None and data.output is None
            if not (is_withheld or opened.outcome == "paused"):
                scope.record(output=data.output)
        elif kind in ("response", "generation"):
            is_read = scope.name is not None and scope.has("response_id") and scope.has("usage")
            fields = facts.reply_of(data, is_read_already=is_read)
            if scope.name is None:
                fields["model"] = fields.get("response_model")
            if not scope.has("input"):
                fields["input"] = data.input
            scope.record(**fields)
            if run is not None:
                run.last_reply, run.claimed = fields.get("output"), set()
        elif kind == "guardrail":
            scope.note(Permission(verdict="halt" if data.triggered else "allow", rule_id=data.name))
            if data.triggered and run is not None:
                run.failure = _TRIPPED
        elif kind == "handoff" and data.to_agent:
            scope.note(Phase(data.to_agent))

    def _finish(self, opened: _Open, trace_id: str, error: Any) -> None:
        """Ends a scope with its outcome. `error` is the SDK's own record of a failure."""
        scope, run, raised = opened.scope, opened.run, sys.exc_info()[1]
        raised = None if raised is opened.handling else raised
        if opened.is_whole_run and run is not None:
            scope.record(output=run.last_reply if run.answer is None else run.answer)
            if run.failure is not None:
                # A streamed run raises only later, to its reader, and is cancelled before that.
                raised, error = raised if isinstance(raised, Exception) else None, None
                scope.record(reason=run.failure[0], error_type=None if raised else run.failure[1])
        if raised is None and opened.outcome == "paused" and opened.parent is None:
            self._host.pause(scope, key=trace_id, reason="approval")
        elif raised is None and opened.outcome is not None:
            scope.record(outcome=opened.outcome)
        elif isinstance(opened.error, Exception):
            scope.record(error=opened.error)
        elif raised is None and error is not None:
            _record_error(scope, error)
        scope.finish(raised)

    def shutdown(self) -> None:
        """Does nothing, since the providers are the user's to shut down."""

    def force_flush(self) -> None:
        self._host.telemetry.flush()


def _record_error(scope: Scope, error: Any) -> None:
    """Records an error of which only the SDK's message is known."""
    if error.get("message") in _CANCELLED:
        scope.record(outcome="cancelled")
    elif not scope.has("reason"):
        message = read(error, "data", "error") or error.get("message") or True
        scope.record(error=message, error_type="tool_error" if scope.kind == "tool" else "_OTHER")
