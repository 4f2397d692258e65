"""Collects a session's spans, has them judged, and files each result on the span that it judges."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from runspan._core.conventions import names as n
from runspan._core.privacy.gate import as_hash
from runspan._core.privacy.policy import Privacy
from runspan._core.spans import attributes_of
from runspan._read.evaluators.finding import traces_in
from runspan._read.evaluators.judgements import Judgement, as_given_to, file, without_repeats
from runspan._read.loading.documents import Reading, read_file
from runspan._read.loading.trace_gate import TraceGate
from runspan._read.traces.choosing import Choice
from runspan._read.traces.trace import in_memory
from runspan._record.scopes.ref import Ref
from runspan._record.telemetry import Telemetry
from runspan._send.sinks.appending import StrPath

Evaluator = Callable[[Sequence[ReadableSpan]], Judgement | Iterable[Judgement] | None]


def session_of(span: ReadableSpan) -> str | None:
    attributes = attributes_of(span)
    session = attributes.get(n.SESSION_ID) or attributes.get(n.GEN_AI_CONVERSATION_ID)
    return None if session is None else str(session)


def spans_in(source: Any) -> Reading:
    """The spans of an OTLP/JSON file, an in-memory exporter or a list."""
    if isinstance(source, str | os.PathLike):
        return read_file(source)
    held = source.get_finished_spans() if hasattr(source, "get_finished_spans") else source
    return Reading(list(held))


def collect(
    source: StrPath | Iterable[ReadableSpan] | Any, session: str | None = None
) -> list[ReadableSpan]:
    """The spans of any source that `runs` reads, in the order of their ends.

    With `session`, raw or hashed, only that session's. Scores' own spans are left out. A coding
    agent's session comes without content: give it to a judge through `runs` or `sessions`.
    """
    gate = TraceGate(Privacy(), "session")
    spans: list[ReadableSpan] = []
    for trace in traces_in(source, Choice(session=session)):
        work = gate.admit(trace).work_spans()
        if session is not None:
            owners = [None if (own := session_of(span)) is None else as_hash(own) for span in work]
            wanted = (as_hash(session), None) if as_hash(session) in owners else ()
            work = [span for span, owner in zip(work, owners, strict=True) if owner in wanted]
        spans += work
    return sorted(spans, key=lambda span: span.end_time or 0)


def ref_of(span: Any) -> Ref:
    """A `target=` for a score on any library's span, whether it is open or has ended."""
    context = span.get_span_context()
    trace_id = f"{context.trace_id:032x}"
    return Ref(trace_id, f"{context.span_id:016x}", trace_id)


def evaluate(
    telemetry: Telemetry, spans: Sequence[ReadableSpan], evaluator: Evaluator
) -> list[Judgement]:
    """Calls `evaluator(spans)`, records each judgement as a score, and returns them.

    An exception that the evaluator raises reaches you.
    """
    if not spans:
        raise ValueError("there are no spans to evaluate; check the session's id, and flush first")
    found = evaluator(as_given_to(evaluator, spans, telemetry._engine.gate.privacy))
    judgements = [found] if isinstance(found, Judgement) else list(found or ())
    traces = sorted(in_memory(spans), key=lambda trace: trace.head.end_ns)
    by_id = {each: trace for trace in traces for each in (None, trace.id, *trace.spans)}
    for judgement in judgements:
        if not isinstance(judgement, Judgement):
            raise TypeError(f"an evaluator must return Judgements, not {type(judgement).__name__}")
    judgements = without_repeats(judgements, lambda each: each.span_id or each.trace_id)
    for judgement in judgements:
        file(telemetry, judgement, by_id.get(judgement.span_id or judgement.trace_id))
    return judgements
