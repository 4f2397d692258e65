"""Turns scopes into spans on the user's tracer. This is the only code that touches a span."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from msgspec.structs import astuple, replace
from opentelemetry.context import Context
from opentelemetry.trace import (
    INVALID_SPAN,
    NonRecordingSpan,
    Span,
    Status,
    StatusCode,
    Tracer,
    set_span_in_context,
)

from runspan.events import Check, Noted, Scored
from runspan.otel import attributes as mapping
from runspan.otel import ids
from runspan.otel import names as n
from runspan.otel.attributes import RESULT, SHAPES, Attributes
from runspan.otel.content import ContentWriter
from runspan.otel.logs import Logs
from runspan.otel.profiles import Profile
from runspan.runs import ANONYMOUS, Identity, Node, Tally

# The SDK keeps 128 events per span, and drops the oldest in silence. The rest of that room is
# for what comes at a span's end.
ORDINARY_EVENTS = 96
IMPORTANT_EVENTS = 120
MAX_FINDINGS = 32
SCORE_EVENT = "gen_ai.evaluation.result"

# Classes known to be the API's spans, since `isinstance` on an abstract class is slow.
_SPAN_TYPES: set[type] = set()
_WITH_TOTALS = frozenset({"workflow", "task", "attempt", "dispatch"})
_WITH_CONVERSATION = frozenset({"workflow", "dispatch", "chat", "tool"})
_EXCEPTION_RECORDS = {
    "workflow": "gen_ai.invoke_agent.exception",
    "dispatch": "gen_ai.invoke_agent.exception",
    "tool": "gen_ai.execute_tool.exception",
    "chat": "gen_ai.client.inference.exception",
    "embeddings": "gen_ai.client.embeddings.exception",
}


class Mapper:
    """`mode` is the conventions' capture mode, which says whether content is for spans or logs."""

    def __init__(
        self, tracer: Tracer, logs: Logs, profile: Profile, older_names: bool, mode: str
    ) -> None:
        self.logs = logs
        self.profile = profile
        self._tracer = tracer
        self._older_names = older_names
        self._content = ContentWriter(profile, older_names)
        self._content_on_spans = mode != "EVENT_ONLY"
        self._content_in_logs = mode in ("EVENT_ONLY", "SPAN_AND_EVENT")

    def start(self, node: Node, context: Context, given: Attributes | None) -> Any:
        """Starts the span with all that a sampler may need."""
        shape = SHAPES[node.kind]
        attributes = self._opening(node)
        if given:
            attributes = {**given, **attributes}
        name = mapping.span_name(node.kind, node.name)
        return self._tracer.start_span(
            name, context=context, kind=shape.kind, attributes=attributes, start_time=node.start_ns
        )

    def _opening(self, node: Node) -> Attributes:
        kind, identity = node.kind, node.identity
        shape = SHAPES[kind]
        attributes = shape.fixed.copy()
        values = astuple(node.payload)
        for index, key in shape.keys:
            if values[index] is not None:
                attributes[key] = values[index]
        if kind == "tool" and node.agent is not None and node.agent.name:
            attributes[n.GEN_AI_AGENT_NAME] = node.agent.name
        if node.parent is None:
            attributes[n.RUNSPAN_RUN_ID] = node.run.id
        if identity is not ANONYMOUS:
            attributes |= self._session(identity, kind in _WITH_CONVERSATION)
            if node.parent is None or kind == "dispatch" or identity is not node.parent.identity:
                keys = {"principal": n.RUNSPAN_PRINCIPAL_ID, "tenant": n.RUNSPAN_TENANT_ID}
                attributes |= mapping.known(identity, keys)
        if self._older_names:
            attributes |= mapping.older(attributes)
        return attributes

    def _session(self, identity: Identity, conversing: bool = False) -> Attributes:
        session = identity.conversation_id
        if session is not None and self.profile.session_id:
            return {n.GEN_AI_CONVERSATION_ID: session, n.SESSION_ID: session}
        return {n.GEN_AI_CONVERSATION_ID: session} if session and conversing else {}

    def end(self, node: Node, time: int, claims_tokens: bool) -> None:
        span, recorded = node.span, node.recorded
        try:
            if len(recorded) == 1 and not (
                node.opening or node.tallied or node.estimated or self._content_in_logs
            ):
                span.set_attribute(n.RUNSPAN_OUTCOME, recorded["outcome"])
                return
            attributes = self._closing(node, time, claims_tokens)
            if len(attributes) > 1 and span is node.handle:
                span.set_attributes(attributes)
            else:
                for key, value in attributes.items():
                    span.set_attribute(key, value)
            if "model" in recorded and node.kind != "dispatch":
                span.update_name(mapping.span_name(node.kind, node.name))
            if "error_type" in recorded:
                self._fail(node, time)
        finally:
            span.end(time)

    def _closing(self, node: Node, time: int, claims_tokens: bool) -> Attributes:
        kind, recorded = node.kind, node.recorded
        attributes: Attributes = {}
        if "attributes" in recorded:
            ours = self._opening(node)
            attributes = {k: v for k, v in recorded["attributes"].items() if k not in ours}
        for field, value in recorded.items():
            if field in RESULT:
                attributes[RESULT[field]] = value
        if "time_to_first_chunk" in recorded:
            attributes[n.GEN_AI_REQUEST_STREAM] = True
        if node.estimated:
            attributes[n.RUNSPAN_TIME_ESTIMATED] = True
        if (total := recorded.get("total")) is not None:
            if claims_tokens:
                attributes |= mapping.tokens(total, with_parts=kind != "dispatch")
            if kind in _WITH_TOTALS or ("usage" in recorded and not claims_tokens):
                attributes |= mapping.known(total, mapping.TOTALS)
            elif claims_tokens and total.cost is not None:
                attributes[n.RUNSPAN_USAGE_COST] = total.cost
        if node.tallied is not None:
            attributes |= self._tallies(node, node.tallied, time)
        if self._older_names:
            attributes |= mapping.older(attributes)
        if kind == "tool":
            if "input" in recorded or "output" in recorded:
                self._content.tool(recorded.get("input"), recorded.get("output"), attributes)
            return attributes
        contents = {**node.opening, **recorded} if node.opening else recorded
        if self._content_in_logs and kind == "chat":
            details = self._opening(node) | attributes
            self._content.scope(kind, contents, details)
            name = "gen_ai.client.inference.operation.details"
            self.logs.emit(name, "DEBUG", node.handle, time, details)
        if self._content_on_spans:
            self._content.scope(kind, contents, attributes)
        return attributes

    def _tallies(self, node: Node, tally: Tally, time: int) -> Attributes:
        attributes: Attributes = {
            f"{n.RUNSPAN_FINDING_TOTAL}.{standing}": count
            for standing, count in tally.findings.items()
            if standing
        }
        if (omitted := sum(tally.findings.values()) - MAX_FINDINGS) > 0:
            counts = {
                n.RUNSPAN_FINDING_OVERFLOW_WRITTEN: MAX_FINDINGS,
                n.RUNSPAN_FINDING_OVERFLOW_OMITTED: omitted,
            }
            _add_event(node.span, "runspan.finding.overflow", counts, time)
        if tally.omitted_events:
            attributes[n.RUNSPAN_EVENTS_OMITTED] = tally.omitted_events
        if tally.usage_complete is False:
            attributes[n.RUNSPAN_USAGE_COMPLETE] = False
        return attributes

    def _fail(self, node: Node, time: int) -> None:
        exception = mapping.of_exception(node.recorded)
        message = exception.get(n.EXCEPTION_MESSAGE) if self._content_on_spans else None
        node.span.set_status(Status(StatusCode.ERROR, message))
        if len(exception) > 1 and self._content_on_spans:
            _add_event(node.span, "exception", exception, time)
        if name := _EXCEPTION_RECORDS.get(node.kind):
            self.logs.emit(name, "WARN", node.handle, time, exception)

    def note(self, node: Node, noted: Noted, time: int, important: bool) -> None:
        tally = node.tally
        if tally.span_events >= (IMPORTANT_EVENTS if important else ORDINARY_EVENTS):
            tally.omitted_events += 1
            return
        tally.span_events += 1
        attributes = mapping.of_note(noted if self._content_on_spans else _bare(noted))
        _add_event(node.span, f"runspan.{noted.payload.kind}", attributes, time)

    def score_on(self, node: Node, scored: Scored, time: int) -> bool:
        """Adds the score to an open span, unless that has no room."""
        if node.tally.span_events >= IMPORTANT_EVENTS:
            return False
        node.tally.span_events += 1
        self._score(node.span, node.handle, scored, time)
        return True

    def score_under(
        self, judged: Span | None, identity: Identity, scored: Scored, time: int
    ) -> Span:
        """Makes a span for the score, in a new trace if nothing is `judged`."""
        attributes = mapping.of_score(scored) | self._session(identity)
        span = self._instant("evaluation", judged, attributes, time)
        try:
            self._score(span, judged or handle_of(span), scored, time)
        finally:
            span.end(time)
        return handle_of(span)

    def _score(self, span: Any, judged: Span, scored: Scored, time: int) -> None:
        plain = mapping.of_score(scored)
        full = plain | mapping.text(n.GEN_AI_EVALUATION_EXPLANATION, scored.payload.explanation)
        _add_event(span, SCORE_EVENT, full if self._content_on_spans else plain, time)
        self.logs.emit(SCORE_EVENT, "INFO", judged, time, full)

    def checks(self, node: Node, rows: Iterable[Check], time: int) -> None:
        rows = list(rows)
        sums: Attributes = {
            f"runspan.check.{field}": sum(getattr(row, field) or 0 for row in rows)
            for field in ("checked", "findings", "not_applicable", "unreachable")
        }
        if len(rows) > IMPORTANT_EVENTS:
            sums[n.RUNSPAN_EVENTS_OMITTED] = len(rows) - IMPORTANT_EVENTS
        # The id follows from the agent's, so that a replay gives the same one.
        token = ids.wanted.set((0, node.span_id * 0x9E3779B97F4A7C15 % 2**64))
        try:
            span = self._instant("checks", node.handle, sums | self._session(node.identity), time)
        finally:
            ids.wanted.reset(token)
        try:
            for row in rows[:IMPORTANT_EVENTS]:
                _add_event(span, "runspan.check", mapping.of_note(Noted("", row)), time)
        finally:
            span.end(time)

    def _instant(self, kind: str, parent: Span | None, attributes: Attributes, time: int) -> Any:
        context = set_span_in_context(parent, Context()) if parent else Context()
        attributes = {**attributes, n.RUNSPAN_SCOPE: kind, n.RUNSPAN_OUTCOME: "done"}
        return self._tracer.start_span(
            f"runspan.{kind}", context=context, attributes=attributes, start_time=time
        )


def handle_of(span: Any) -> Span:
    """The span as the context takes it, which is only as an instance of the API's class."""
    if type(span) in _SPAN_TYPES:
        return span  # type: ignore[no-any-return]
    if isinstance(span, Span):
        _SPAN_TYPES.add(type(span))
        return span
    if hasattr(span, "get_span_context"):
        return NonRecordingSpan(span.get_span_context())
    return INVALID_SPAN


def _add_event(span: Any, name: str, attributes: Attributes, time: int) -> None:
    if add_event := getattr(span, "add_event", None):
        add_event(name, attributes, time)
        return
    for key, value in attributes.items():
        span.set_attribute(key if key.startswith(f"{name}.") else f"{name}.{key}", value)


def _bare(noted: Noted) -> Noted:
    note = noted.payload
    return replace(noted, payload=replace(note, **dict.fromkeys(note.gated)))
