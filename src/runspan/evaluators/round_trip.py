"""Collects a session's spans, has them judged, and files each result on the span that it judges."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from runspan.engine.addresses import Address
from runspan.events import Score
from runspan.faults import logger
from runspan.otel import names as n
from runspan.privacy.gate import hash_session
from runspan.scopes.ref import Ref
from runspan.sinks.appending import StrPath
from runspan.telemetry import Telemetry
from runspan.traces.documents import Reading, read_file
from runspan.traces.spans import attributes_of, ids_of


class Judgement(msgspec.Struct, frozen=True):
    """One result. It is of `span_id`, or else of `trace_id`'s top span, or else of the session.

    The ids are hex. One with an `error` is reported, and gives no score.
    """

    name: str
    value: float | None = None
    label: str | None = None
    explanation: str | None = None
    span_id: str | None = None
    trace_id: str | None = None
    threshold: float | None = None
    evaluator: Literal["llm", "function", "heuristic", "human"] | None = None
    error: str | None = None


Evaluator = Callable[[Sequence[ReadableSpan]], Judgement | Iterable[Judgement] | None]


def session_of(span: ReadableSpan) -> str | None:
    attributes = attributes_of(span)
    session = attributes.get(n.SESSION_ID) or attributes.get(n.GEN_AI_CONVERSATION_ID)
    return None if session is None else str(session)


def spans_in(source: Any) -> Reading:
    if isinstance(source, str | os.PathLike):
        return read_file(source)
    held = source.get_finished_spans() if hasattr(source, "get_finished_spans") else source
    return Reading(list(held))


def collect(
    source: StrPath | Iterable[ReadableSpan] | Any, session: str | None = None
) -> list[ReadableSpan]:
    """The spans of an OTLP/JSON file, an in-memory exporter or a list, in the order of their ends.

    With `session`, raw or hashed, only that session's. Scores' own spans are left out.
    """
    reading = spans_in(source)
    if reading.unreadable:
        logger.warning("%s: %d lines could not be read", source, len(reading.unreadable))
    unique = {ids_of(span): span for span in reading.spans}.values()
    spans = [s for s in unique if attributes_of(s).get(n.RUNSPAN_SCOPE) != "evaluation"]
    if session is not None:
        names = (session, hash_session(session))
        traces = {ids_of(span)[0] for span in spans if session_of(span) in names}
        spans = [s for s in spans if ids_of(s)[0] in traces and session_of(s) in (*names, None)]
    return sorted(spans, key=lambda span: span.end_time or 0)


def ref_of(span: Any) -> Ref:
    """A `target=` for a score on any library's span, whether it is open or has ended."""
    context = span.get_span_context()
    trace_id = f"{context.trace_id:032x}"
    return Ref(trace_id, f"{context.span_id:016x}", trace_id)


def evaluate(
    telemetry: Telemetry, spans: Sequence[ReadableSpan], evaluator: Evaluator
) -> list[Judgement]:
    """Calls `evaluator(spans)` and files its results. What the evaluator raises reaches you."""
    if not spans:
        raise ValueError("there are no spans to evaluate; check the session's id, and flush first")
    found = evaluator(spans)
    judgements = [found] if isinstance(found, Judgement) else list(found or ())
    by_id = {f"{ids_of(span)[1]:016x}": span for span in spans}
    tops = _tops(spans)
    for judgement in judgements:
        if not isinstance(judgement, Judgement):
            raise TypeError(f"an evaluator must return Judgements, not {type(judgement).__name__}")
        if judgement.error is not None:
            code = telemetry._engine.gate.plain.name(judgement.error.partition(":")[0])
            telemetry._report("evaluator %r gave no score: %s", judgement.name, code)
        elif judgement.span_id:
            _file(telemetry, judgement, by_id.get(judgement.span_id), tops)
        else:
            _file(telemetry, judgement, tops.get(judgement.trace_id), tops)
    return judgements


def _tops(spans: Sequence[ReadableSpan]) -> dict[str | None, ReadableSpan]:
    """Each trace's outermost GenAI span. The last trace's stands for the session, under None."""

    def rank(span: ReadableSpan) -> tuple[bool, int, int]:
        attributes = attributes_of(span)
        ours = n.GEN_AI_OPERATION_NAME in attributes or n.RUNSPAN_SCOPE in attributes
        return ours, span.end_time or 0, -(span.start_time or 0)

    known = {ids_of(span) for span in spans if rank(span)[0]}
    outer = [s for s in spans if not s.parent or (s.parent.trace_id, s.parent.span_id) not in known]
    ranked = sorted(outer or spans, key=rank)
    return {**{f"{ids_of(span)[0]:032x}": span for span in ranked}, None: ranked[-1]}


def _file(
    telemetry: Telemetry,
    judgement: Judgement,
    span: ReadableSpan | None,
    tops: dict[str | None, ReadableSpan],
) -> None:
    scores = telemetry._scores
    fields = {name: getattr(judgement, name) for name in Score.__struct_fields__}
    if span is None:
        scores.file(Score(**fields), "owner_unverified")
        return
    ref = ref_of(span)
    address = Address(
        trace_id=ref.trace_id,
        span_id=ref.span_id,
        run_id=str(attributes_of(tops.get(ref.trace_id, span)).get(n.RUNSPAN_RUN_ID, ref.run_id)),
        scope=attributes_of(span).get(n.RUNSPAN_SCOPE),
        session_hash=session_of(span),
    )
    scores.file(Score(**fields), scores.addressed(address))
