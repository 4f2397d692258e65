"""What a judge says, and how that becomes a score."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from runspan._core.events import Score
from runspan._core.privacy.policy import Privacy
from runspan._read.loading.trace_gate import TraceGate
from runspan._read.traces.rows import Row
from runspan._read.traces.run import Run, address_of
from runspan._read.traces.session import Session
from runspan._read.traces.trace import Trace
from runspan._record.telemetry import Telemetry


class Judgement(msgspec.Struct, frozen=True):
    """What a judge says: a score called `name`, with a `value`, a `label`, or both.

    It judges the span `span_id`, or else the top span of `trace_id`, or else the whole run or
    session that the judge was given. The ids are hex. One with an `error` is reported, and gives no
    score. The other fields are those of `Telemetry.score`.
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


_FIELDS_OF_A_SCORE = set(Judgement.__struct_fields__) & set(Score.__struct_fields__)


def judged_row(trace: Trace, judgement: Judgement) -> Row | None:
    """The row that the judgement is of, or None if the trace has no such span."""
    if not judgement.span_id:
        return trace.head
    return next((row for row in trace.rows if row.span_id == judgement.span_id), None)


def without_repeats(
    said: list[Judgement], place_of: Callable[[Judgement], object]
) -> list[Judgement]:
    """Turns judgements that would replace each other into errors, so that none wins unseen."""
    slots = [None if each.error else (place_of(each), each.name, each.by) for each in said]
    counts = Counter(slots)
    advice = "give each its own name, by or span_id, or return their mean"
    return [
        replace(each, value=None, error=f"ValueError: {counts[slot]} marks share a name; {advice}")
        if slot is not None and counts[slot] > 1
        else each
        for each, slot in zip(said, slots, strict=True)
    ]


def file(telemetry: Telemetry, judgement: Judgement, trace: Trace | None, **origin: Any) -> None:
    """Files a judgement as a score. One for a span that `trace` lacks gets a trace of its own.

    `origin` has the score's `judge`, `judge_version` and `session`.
    """
    if judgement.error is not None:
        code = telemetry._engine.gate.metadata.name(judgement.error.partition(":")[0])
        telemetry._report("evaluator %r gave no score: %s", judgement.name, code)
        return
    fields: dict[str, Any] = {name: getattr(judgement, name) for name in _FIELDS_OF_A_SCORE}
    score, scores = Score(**(fields | origin)), telemetry._scores
    if trace is None or (row := judged_row(trace, judgement)) is None:
        scores.file(score, "owner_unverified")
    else:
        scores.file(score, scores.addressed(address_of(trace, row)))


def as_given_to(judge: object, subject: Any, privacy: Privacy) -> Any:
    """What a judge gets. If it sends spans away, a coding agent's content obeys `privacy`."""
    if not getattr(judge, "_sends_spans", False):
        return subject
    if isinstance(subject, Session):
        return Session(as_given_to(judge, run, privacy) for run in subject)
    if isinstance(subject, Run):
        return Run(TraceGate(privacy, "session").admit(subject._trace))
    return subject
