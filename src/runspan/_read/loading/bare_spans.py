"""Turns an import into spans with no content, for readers that want only figures.

It is several times as quick as the engine, since it neither redacts nor adds up. Readers work out
totals from any spans, so these go the same way as all others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import asdict

from runspan._core.conventions import attributes as mapping
from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import SCORE_EVENT
from runspan._core.events import Ended, Envelope, Noted, Scored, Started, Turn, kinds
from runspan._core.events.kinds import KINDS, Kind, Start
from runspan._core.events.stream import Note
from runspan._core.events.usage import add_report, larger, sum_of
from runspan._read.traces.rows import LATE_SCORE
from runspan._read.traces.saved import SavedEvent, SavedSpan, Writer
from runspan._record.coding_agents import Moment, Step
from runspan._record.coding_agents.steps import digest

_WRITER = Writer()
_LONG_TEXT = 200
_COUNTED_NOTES = ("usage", "fallback")
_RESULT = {
    "error_type": n.ERROR_TYPE,
    "model": n.GEN_AI_REQUEST_MODEL,
    "provider": n.GEN_AI_PROVIDER_NAME,
    "server_address": n.SERVER_ADDRESS,
    "response_model": n.GEN_AI_RESPONSE_MODEL,
    "call_id": n.GEN_AI_TOOL_CALL_ID,
    "cached": n.RUNSPAN_RESPONSE_CACHED,
    "usage_complete": n.RUNSPAN_USAGE_COMPLETE,
    "cost_complete": n.RUNSPAN_USAGE_COST_COMPLETE,
    "cost_source": n.RUNSPAN_USAGE_COST_SOURCE,
}
_IDENTITY = {
    "session": n.GEN_AI_CONVERSATION_ID,
    "principal": n.RUNSPAN_PRINCIPAL_ID,
    "tenant": n.RUNSPAN_TENANT_ID,
}


class ToBareSpans:
    """A receiver that makes spans without content, and gives each to `keep`.

    A session's turns change no figure, so they are left out unless `with_turns` is set.
    """

    def __init__(self, keep: Callable[[Iterable[SavedSpan]], object], *, with_turns: bool) -> None:
        self._keep, self._with_turns = keep, with_turns
        self._reported: dict[str, dict[Any, Any]] = {}  # the usage notes of each open step
        self._replayed: dict[str, SavedSpan] = {}  # those that are open
        self._last_event_ns: dict[str, int] = {}  # for each trace with open spans

    # A coding agent's steps

    def start(self, step: Step) -> None:
        if type(step.payload) is Turn and not self._with_turns:
            return
        span = step.handle = _opened(step.payload, step.trace_id, step.id, step.start.ns)
        if (parent := step.parent) is not None:
            span.parent_id = (parent if parent.handle else parent.parent or parent).id
        else:
            span.attributes[n.RUNSPAN_RUN_ID] = step.run_id
            span.attributes[n.GEN_AI_CONVERSATION_ID] = step.options.get("session")

    def note(self, step: Step, payload: Note, at: Moment) -> None:
        if step.handle is not None and payload.kind == "usage":
            add_report(self._reported.setdefault(step.id, {}), payload)
            _add_note(step.handle, Noted(step.id, payload, at.ns))

    def end(self, step: Step, at: Moment, result: dict[str, Any]) -> None:
        if (span := step.handle) is not None:
            if reported := self._reported.pop(step.id, None):
                result = result | {"usage": larger(result.get("usage"), sum_of(reported.values()))}
            is_estimated = at.estimated or step.start.estimated
            self._end(span, KINDS[step.payload.kind], at.ns, result, is_estimated=is_estimated)

    def _end(
        self,
        span: SavedSpan,
        kind: Kind,
        end_ns: int,
        result: Mapping[str, Any],
        is_estimated: bool,
    ) -> None:
        attributes, span.end_ns = span.attributes, max(end_ns, span.start_ns)
        outcome = attributes[n.RUNSPAN_OUTCOME] = result.get("outcome") or "done"
        for field, value in result.items():
            if value is not None and field in _RESULT:
                attributes[_RESULT[field]] = value
        if outcome == "failed":
            attributes.setdefault(n.ERROR_TYPE, "_OTHER")
        if is_estimated:
            attributes[n.RUNSPAN_TIME_ESTIMATED] = True
        if usage := larger(result.get("usage"), result.get("total")):
            if result.get("usage") or kind.model_call:
                attributes |= mapping.tokens(usage, with_parts=True)
            if usage.cost is not None or not kind.model_call:
                attributes |= mapping.known(usage, mapping.TOTALS)
        if billing := result.get("billing"):
            attributes |= mapping.billing(billing, None, states_tokens=True)
        if more := result.get("attributes"):
            span.attributes = {**more, **attributes}
        self._keep((span,))

    # runspan's own events

    def replay(self, envelope: Envelope) -> None:
        event, span = envelope.event, self._replayed.get(envelope.span_id)
        if isinstance(event, Started):
            self._replayed[envelope.span_id] = _replayed(envelope, event)
        elif isinstance(event, Scored):
            self._keep((_score_span(envelope, event),))
        elif span is not None and isinstance(event, Ended):
            del self._replayed[envelope.span_id]
            kind, result = KINDS[span.attributes[n.RUNSPAN_SCOPE]], asdict(event.payload)
            self._end(span, kind, envelope.time_ns, result, is_estimated=event.estimated)
        elif span is not None and isinstance(event, Noted) and envelope.kind in _COUNTED_NOTES:
            _add_note(span, event)
        if self._replayed:
            self._last_event_ns[envelope.trace_id] = envelope.time_ns
        else:
            self._last_event_ns.clear()

    # Anyone's spans

    def forward(self, spans: Sequence[SavedSpan]) -> None:
        for span in spans:
            _empty_long_content(span.attributes)
            for event in span.events:
                _empty_long_content(event.attributes)
        self._keep(spans)

    def finish(self) -> None:
        """Ends the replayed scopes that never ended, at their trace's last event."""
        while self._replayed:
            span = self._replayed.popitem()[1]
            span.has_ended, end_ns = False, self._last_event_ns[span.trace_id]
            self._end(span, kinds.OPERATION, end_ns, {"outcome": "abandoned"}, is_estimated=True)


def _opened(payload: Start, trace_id: str, span_id: str, start_ns: int) -> SavedSpan:
    kind = KINDS[payload.kind]
    return SavedSpan(
        trace_id=trace_id,
        span_id=span_id,
        name=kind.span_name(kind.name_field and getattr(payload, kind.name_field)),
        start_ns=start_ns,
        attributes=mapping.of_start(kind, payload),
        writer=_WRITER,
    )


def _replayed(envelope: Envelope, started: Started) -> SavedSpan:
    span = _opened(started.payload, envelope.trace_id, envelope.span_id, envelope.time_ns)
    span.parent_id = envelope.parent_span_id
    given = started.attributes or started.labels or {}
    span.attributes = {**given, **span.attributes, **mapping.known(envelope, _IDENTITY)}
    if envelope.root:
        span.attributes[n.RUNSPAN_RUN_ID] = envelope.run_id
    return span


def _add_note(span: SavedSpan, noted: Noted) -> None:
    name = f"runspan.{noted.payload.kind}"
    span.events.append(SavedEvent(name, noted.time_ns or 0, mapping.of_note(noted)))


def _score_span(envelope: Envelope, scored: Scored) -> SavedSpan:
    attributes, time_ns = mapping.of_score(scored), envelope.time_ns
    return SavedSpan(
        trace_id=envelope.trace_id,
        span_id=scored.span_id or digest(f"{envelope.span_id}/{time_ns}/{attributes}"),
        parent_id=None if scored.unparented else envelope.span_id,
        name=f"runspan.{LATE_SCORE}",
        start_ns=time_ns,
        end_ns=time_ns,
        attributes={n.RUNSPAN_SCOPE: LATE_SCORE},
        events=[SavedEvent(SCORE_EVENT, time_ns, attributes)],
        writer=_WRITER,
    )


def _empty_long_content(attributes: dict[str, Any]) -> None:
    """Empties long content in place, since only the figures are wanted."""
    for key, value in attributes.items():
        is_long = type(value) is str and len(value) > _LONG_TEXT
        if is_long and not foreign.is_label(key) and foreign.what_it_holds(key) != "plain":
            attributes[key] = ""
