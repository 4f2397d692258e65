"""What a judge says, and how that becomes a score."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from runspan.events import Score
from runspan.importers.leaving import TraceGate
from runspan.privacy.policy import Privacy
from runspan.telemetry import Telemetry
from runspan.traces.rows import Row
from runspan.traces.run import Run, address_of
from runspan.traces.trace import Trace


class Judgement(msgspec.Struct, frozen=True):
    """One result. It is of `span_id`, or else of `trace_id`'s top span, or else of the session.

    The ids are hex. One with an `error` is reported, and gives no score. `by` says who gave it,
    as in `Telemetry.score`.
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
    by: str | None = None


def judged_row(trace: Trace, judgement: Judgement) -> Row | None:
    if not judgement.span_id:
        return trace.head
    return next((row for row in trace.rows if row.span_id == judgement.span_id), None)


def file(
    telemetry: Telemetry, judgement: Judgement, trace: Trace | None, judge: str | None = None
) -> None:
    """A score for a span that `trace` lacks gets a trace of its own."""
    if judgement.error is not None:
        code = telemetry._engine.gate.plain.name(judgement.error.partition(":")[0])
        telemetry._report("evaluator %r gave no score: %s", judgement.name, code)
        return
    fields = {name: getattr(judgement, name) for name in Score.__struct_fields__ if name != "judge"}
    score, scores = Score(**fields, judge=judge), telemetry._scores
    if trace is None or (row := judged_row(trace, judgement)) is None:
        scores.file(score, "owner_unverified")
    else:
        scores.file(score, scores.addressed(address_of(trace, row)))


def as_given_to(
    judge: object, spans: Sequence[ReadableSpan], privacy: Privacy
) -> Sequence[ReadableSpan]:
    """A coding agent's session is read whole, so the policy applies if a judge of ours sends it."""
    if isinstance(spans, Run) and getattr(judge, "_sends_spans", False):
        return Run(TraceGate(privacy, "session").admit(spans._trace))
    return spans
