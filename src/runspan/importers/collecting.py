"""Takes an import as rows, with no engine and no spans. It never looks at content."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from operator import attrgetter
from typing import Any

from msgspec.structs import asdict

from runspan.coding_agents import Moment, Step
from runspan.coding_agents.steps import digest
from runspan.events import (
    Ended,
    Envelope,
    Fallback,
    Noted,
    Scored,
    Started,
    Turn,
    UsageReport,
    kinds,
)
from runspan.events.kinds import KINDS, Kind
from runspan.events.stream import Note
from runspan.events.usage import larger, sum_of
from runspan.traces import rows, store
from runspan.traces.rows import LATE_SCORE, Given, Row, Score
from runspan.traces.saved import SavedSpan

_ROWS_PER_PACK = 4096


class ToRows:
    """Turns add nothing to the figures, so they are kept only for `every_span`."""

    def __init__(
        self,
        keep: Callable[[list[store.Pack]], object],
        *,
        labels: Container[str],
        every_span: bool,
    ) -> None:
        self._keep_packs = keep
        self._labels = labels
        self._every_span = every_span
        self._ended: list[Row] = []
        self._replayed: dict[str, Row] = {}  # those that are open, by span id
        self._last_heard_ns = 0

    def _keep(self, row: Row) -> None:
        self._ended.append(row)
        if len(self._ended) >= _ROWS_PER_PACK:
            self._pack()

    def _pack(self) -> None:
        self._keep_packs(store.packed(self._ended, attrgetter("is_work")))
        self._ended.clear()

    def start(self, step: Step) -> None:
        payload, parent = step.payload, step.parent
        if type(payload) is Turn and not self._every_span:
            return
        if parent is not None and parent.handle is None:
            parent = parent.parent
        kind = KINDS[payload.kind]
        name = kind.name_field and getattr(payload, kind.name_field)
        row = step.handle = _opened(kind, name, step.trace_id, step.id, step.start.ns)
        row.model, row.provider = (
            getattr(payload, "model", None),
            getattr(payload, "provider", None),
        )
        if parent is None:
            row.run_id, row.session = step.run_id, step.options.get("session")
            return
        row.parent_span_id = parent.id
        if (record_id := step.source.record_id) is not None:
            row.record_id = digest(f"{record_id}/{kind.name}/{getattr(payload, 'call_id', '')}")

    def note(self, step: Step, payload: Note, at: Moment) -> None:
        if step.handle is not None and isinstance(payload, UsageReport):
            step.handle.reports += (payload,)

    def end(self, step: Step, at: Moment, result: dict[str, Any]) -> None:
        if (row := step.handle) is not None:
            row.duration_ns = max(at.ns - row.start_ns, 0)
            row.estimated = at.estimated or step.start.estimated
            _conclude(row, result)
            self._keep(row)

    def replay(self, envelope: Envelope) -> None:
        event, row = envelope.event, self._replayed.get(envelope.span_id)
        self._last_heard_ns = envelope.time_ns
        if isinstance(event, Started):
            row = self._replayed[envelope.span_id] = _placed(envelope, envelope.time_ns)
            row.model = getattr(event.payload, "model", None)
            row.provider = getattr(event.payload, "provider", None)
            row.labels = rows.labels_in(event.attributes or event.labels or {}) or None
        elif isinstance(event, Ended):
            start_ns = envelope.time_ns - (event.duration_ns or 0)
            row = self._replayed.pop(envelope.span_id, None) or _placed(envelope, start_ns)
            row.duration_ns = max(envelope.time_ns - row.start_ns, 0)
            row.estimated = event.estimated is True
            _conclude(row, asdict(event.payload))
            self._keep(row)
        elif isinstance(event, Scored):
            self._score(envelope, event, row)
        elif isinstance(event, Noted) and isinstance(event.payload, UsageReport) and row:
            row.reports += (event.payload,)
        elif isinstance(event, Noted) and isinstance(event.payload, Fallback) and row:
            row.reports += (Fallback(),)

    def _score(self, envelope: Envelope, event: Scored, judged: Row | None) -> None:
        given, is_late = event.payload, judged is None or event.span_id is not None
        score = Given(
            score=Score(name=given.name, value=given.value, label=given.label, by=given.by),
            time_ns=envelope.time_ns,
            is_late=is_late,
            about=event.target_ref,
        )
        if judged is not None and not is_late:
            judged.scores += (score,)
            return
        late = Row(
            name=f"runspan.{LATE_SCORE}",
            kind=LATE_SCORE,
            trace_id=envelope.trace_id,
            span_id=event.span_id or digest(f"{envelope.span_id}/{envelope.time_ns}/{score}"),
            parent_span_id=None if event.unparented else envelope.span_id,
            depth=0,
            start_ns=envelope.time_ns,
            duration_ns=0,
            outcome="done",
            scores=(score,),
        )
        self._keep(late)

    def forward(self, spans: Sequence[SavedSpan]) -> None:
        for span in spans:
            if span.witness != "log":
                self._keep(rows.of_span(span, self._labels))

    def finish(self) -> None:
        for row in self._replayed.values():
            row.duration_ns = max(self._last_heard_ns - row.start_ns, 0)
            self._keep(row)
        self._replayed.clear()
        self._pack()


def _opened(kind: Kind, name: str | None, trace_id: str, span_id: str, start_ns: int) -> Row:
    is_agent = kind is kinds.DISPATCH or kind is kinds.WORKFLOW
    return Row(
        name=kind.span_name(name),
        kind=kind.name,
        trace_id=trace_id,
        span_id=span_id,
        depth=0,
        start_ns=start_ns,
        duration_ns=0,
        outcome="abandoned",
        tool=(name or "unknown") if kind.tool_call else None,
        agent=(name or kind.span_name(None)) if is_agent else None,
    )


def _placed(envelope: Envelope, start_ns: int) -> Row:
    kind = KINDS.get(envelope.scope or "", kinds.OPERATION)
    row = _opened(kind, envelope.name, envelope.trace_id, envelope.span_id, start_ns)
    row.parent_span_id = envelope.parent_span_id
    row.model = envelope.name if kind.model_call else None
    row.run_id = envelope.run_id if envelope.root else None
    row.session, row.principal, row.tenant = envelope.session, envelope.principal, envelope.tenant
    return row


def _conclude(row: Row, result: Mapping[str, Any]) -> None:
    row.outcome = result.get("outcome") or "done"
    if row.outcome == "failed":
        row.error_type = result.get("error_type") or "_OTHER"
    row.usage = larger(result.get("usage"), result.get("total"))
    if row.reports and "total" not in result:
        row.usage = larger(row.usage, sum_of(row.reported().values()))
    row.billing, row.asked_for = result.get("billing"), result.get("model") or row.model
    row.model = result.get("response_model") or result.get("model") or row.model
    row.usage_complete = result.get("usage_complete") is not False
    if "total" in result:  # It is an event of runspan's own.
        row.provider = result["provider"] or row.provider
        row.cost_complete = result["cost_complete"] is not False
        row.cost_estimated = result["cost_source"] == "estimated"
        row.cached = result["cached"] is True
        row.labels = (row.labels or {}) | rows.labels_in(result["attributes"] or {}) or None
