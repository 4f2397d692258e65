"""A finished span as flat figures, which the waterfall, the page and the report all read."""

from __future__ import annotations

import math
from typing import Any

import msgspec
from opentelemetry.trace import StatusCode

from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import SCORE_EVENT, TOTALS
from runspan._core.conventions.tracers import OPENINFERENCE
from runspan._core.events import Fallback, ModelUsage, Usage, UsageReport, kinds
from runspan._core.events.kinds import KINDS, Kind
from runspan._core.events.usage import add_report, after_fallback, larger
from runspan._core.spans import Attributes
from runspan._read.traces.saved import SavedEvent, SavedSpan

TROUBLE = ("failed", "abandoned")
LATE_SCORE = "evaluation"
LEAST_ESTIMATE_NS = 10**7  # An estimate shorter than this only keeps records in their order.
MODEL_CALLS = frozenset(kind.name for kind in KINDS.values() if kind.model_call)

_VERDICTS = {
    **dict.fromkeys(("yes", "true", "pass", "passed", "correct", "good", "up"), 1.0),
    **dict.fromkeys(("no", "false", "fail", "failed", "incorrect", "bad", "down"), 0.0),
}
_REPORTED = {field: f"runspan.usage.{field}" for field in Usage.__struct_fields__}
_TEXTS = (
    *(n.RUNSPAN_OUTCOME, n.ERROR_TYPE, n.RUNSPAN_RUN_ID, n.RUNSPAN_PRINCIPAL_ID),
    *(n.RUNSPAN_TENANT_ID, n.GEN_AI_CONVERSATION_ID, n.GEN_AI_AGENT_NAME, n.GEN_AI_TOOL_NAME),
    *(n.GEN_AI_TOOL_CALL_ID, n.GEN_AI_REQUEST_MODEL, n.GEN_AI_RESPONSE_MODEL),
    *(n.GEN_AI_RESPONSE_ID, n.GEN_AI_PROVIDER_NAME, n.SERVER_ADDRESS),
)
_QUALIFIERS = frozenset(
    (
        *TOTALS.values(),
        *(n.RUNSPAN_TIME_ESTIMATED, n.RUNSPAN_USAGE_COMPLETE, n.RUNSPAN_USAGE_COST_COMPLETE),
        *(n.RUNSPAN_USAGE_COST_SOURCE, n.RUNSPAN_RESPONSE_CACHED, n.PROCESS_EXIT_CODE),
    )
)


class Score(msgspec.Struct, omit_defaults=True, frozen=True, kw_only=True):
    """A score as it was read back. `span_id` is that of the span that it judges."""

    name: str
    value: float | None = None
    label: str | None = None
    by: str | None = None
    explanation: str | None = None
    span_id: str = ""
    threshold: float | None = None
    judge: str | None = None
    judge_version: str | None = None
    session: str | None = None  # set if it is a score of that whole session

    @property
    def words(self) -> str:
        """Its name, value and label, as one would say them."""
        value = None if self.value is None else f"{self.value:g}"
        return " ".join(filter(None, (self.name, value, self.label)))

    @property
    def number(self) -> float | None:
        """Its value, or else 1 or 0 for a label such as "pass" or "no"."""
        return number_of(self.value, self.label)


def number_of(value: float | None, label: str | None) -> float | None:
    """A score's value, or 1 or 0 for a label such as "pass" or "no", or else None."""
    return _VERDICTS.get((label or "").lower()) if value is None else value


class ScoreRecord(msgspec.Struct, omit_defaults=True, frozen=True, kw_only=True):
    """A score, with what decides whether another one replaces it."""

    score: Score
    time_ns: int
    is_late: bool = False
    is_held: bool = False  # by a back end, which has the latest whatever its time says
    about: str | None = None  # the call, turn, run or span that its giver named


class Row(msgspec.Struct, omit_defaults=True, eq=False, kw_only=True, gc=False):
    """One span as flat figures.

    `usage` is what the span states, for itself or as a total, and `spent` is the part that no other
    span has. A row that `repeats` is a second span of a call that another row counts.
    """

    name: str
    trace_id: str
    span_id: str
    depth: int
    start_ns: int
    duration_ns: int
    outcome: str
    parent_span_id: str | None = None
    kind: str | None = None
    foreign: bool = False
    estimated: bool = False
    repeats: bool = False
    error_type: str | None = None
    error_message: str | None = None
    tool: str | None = None
    call_id: str | None = None
    agent: str | None = None
    model: str | None = None
    provider: str | None = None
    asked_for: str | None = None
    address: str | None = None
    response_id: str | None = None
    tracer: str | None = None  # the instrumentation scope of another library's span
    run_id: str | None = None
    session: str | None = None
    principal: str | None = None
    tenant: str | None = None
    labels: dict[str, Any] | None = None
    usage: Usage | None = None
    reports: tuple[UsageReport | Fallback, ...] = ()
    only_sums: bool = False  # whether all the tokens in `usage` are stated by other spans
    usage_complete: bool = True
    cost_complete: bool = True
    cost_estimated: bool = False
    cached: bool = False
    spent: tuple[ModelUsage, ...] = ()
    scores: tuple[ScoreRecord, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def is_model_call(self) -> bool:
        return self.kind in MODEL_CALLS and not self.repeats

    @property
    def is_tool_call(self) -> bool:
        return self.tool is not None and not self.repeats

    @property
    def is_timed(self) -> bool:
        return not self.estimated or self.duration_ns >= LEAST_ESTIMATE_NS

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns

    @property
    def is_work(self) -> bool:
        """Whether it is about models or agents, as a web framework's span is not."""
        return self.kind is not None and self.kind != LATE_SCORE

    def reported(self) -> dict[Any, Usage]:
        """What its usage notes add up to, by provider and model."""
        reported: dict[Any, Usage] = {}
        for note in self.reports:
            if isinstance(note, UsageReport):
                add_report(reported, note)
            else:
                reported = after_fallback(reported)
        return reported


def of_span(span: SavedSpan) -> Row:
    """Reads any tracer's span as a row."""
    attributes: Attributes = span.attributes
    labels = None
    if (scope := attributes.get(n.RUNSPAN_SCOPE)) is not None and (labels := labels_in(attributes)):
        attributes = {key: value for key, value in attributes.items() if key not in labels}
    attributes = foreign.translated(attributes)
    said = foreign.texts(attributes, _TEXTS)
    usage = foreign.usage_of(attributes)
    kind = _kind_of(attributes, usage)
    has_failed = span.status is StatusCode.ERROR
    row = Row(
        name=span.name,
        trace_id=span.trace_id,
        span_id=span.span_id,
        parent_span_id=span.parent_id,
        depth=0,
        start_ns=span.start_ns,
        duration_ns=max(span.end_ns - span.start_ns, 0),
        outcome=said.get(n.RUNSPAN_OUTCOME) or ("failed" if has_failed else "done"),
        kind=scope if scope in (LATE_SCORE, kinds.REMAINDER.name) else kind.name if kind else None,
        foreign=scope is None,
        error_type=said.get(n.ERROR_TYPE),
        error_message=span.message,
        model=said.get(n.GEN_AI_RESPONSE_MODEL) or said.get(n.GEN_AI_REQUEST_MODEL),
        provider=said.get(n.GEN_AI_PROVIDER_NAME),
        run_id=said.get(n.RUNSPAN_RUN_ID),
        session=said.get(n.GEN_AI_CONVERSATION_ID),
        principal=said.get(n.RUNSPAN_PRINCIPAL_ID),
        tenant=said.get(n.RUNSPAN_TENANT_ID),
        labels=labels or None,
        usage=usage,
        only_sums=scope is not None and usage is None,
    )
    if not _QUALIFIERS.isdisjoint(attributes):
        _qualify(row, attributes)
    if kind is kinds.TOOL:
        row.tool = said.get(n.GEN_AI_TOOL_NAME) or span.name
        row.call_id = said.get(n.GEN_AI_TOOL_CALL_ID)
    elif kind is kinds.DISPATCH or kind is kinds.WORKFLOW:
        row.agent = said.get(n.GEN_AI_AGENT_NAME) or span.name
    elif kind is not None and kind.model_call:
        row.asked_for = said.get(n.GEN_AI_REQUEST_MODEL)
        row.address = said.get(n.SERVER_ADDRESS)
        row.response_id = said.get(n.GEN_AI_RESPONSE_ID)
    if scope is None:
        row.tracer = span.writer.name
    for event in span.events:
        _add_event(row, event, is_held=span.provenance == "back end")
    return row


def _qualify(row: Row, attributes: Attributes) -> None:
    """Reads the attributes that most spans lack."""
    row.usage = larger(row.usage, _usage_in(attributes, TOTALS))
    row.estimated = attributes.get(n.RUNSPAN_TIME_ESTIMATED) is True
    row.usage_complete = attributes.get(n.RUNSPAN_USAGE_COMPLETE) is not False
    row.cost_complete = attributes.get(n.RUNSPAN_USAGE_COST_COMPLETE) is not False
    row.cost_estimated = attributes.get(n.RUNSPAN_USAGE_COST_SOURCE) == "estimated"
    row.cached = attributes.get(n.RUNSPAN_RESPONSE_CACHED) is True
    if (code := attributes.get(n.PROCESS_EXIT_CODE)) and row.error_type == "nonzero_exit":
        row.error_type = f"exit code {code}"


def _kind_of(attributes: Attributes, usage: Usage | None) -> Kind | None:
    """The span's kind of scope, or None if it is not GenAI work.

    A web framework's span may have a copy of its run's kind, for a back end's list of traces.
    """
    lifted = attributes.get(n.RUNSPAN_LIFTED)
    if lifted and OPENINFERENCE.kind in str(lifted):
        return None
    kind = foreign.kind_of(attributes)
    if kind is None and usage and not foreign.is_ours(attributes):
        return kinds.CHAT if foreign.text(attributes, n.GEN_AI_REQUEST_MODEL) else None
    return kind


def _add_event(row: Row, event: SavedEvent, *, is_held: bool) -> None:
    """Adds what a span event says to the row: a score, an error, a warning or usage."""
    found = event.attributes
    if event.name == SCORE_EVENT:
        given = ScoreRecord(
            score=_score(found),
            time_ns=event.time_ns,
            is_late=row.kind == LATE_SCORE and not is_held,
            is_held=is_held,
            about=foreign.text(found, n.RUNSPAN_EVAL_TARGET_REF),
        )
        row.scores += (given,)
    elif event.name == "exception" and row.outcome == "failed":
        row.error_type = row.error_type or foreign.text(found, n.EXCEPTION_TYPE)
        row.error_message = foreign.text(found, n.EXCEPTION_MESSAGE) or row.error_message
    elif event.name == "runspan.warning":
        row.warnings += (str(found.get("runspan.warning.code")),)
    elif event.name == "runspan.fallback":
        row.reports += (Fallback(),)
    elif event.name == "runspan.usage":
        report = UsageReport(
            **msgspec.structs.asdict(_usage_in(found, _REPORTED) or Usage()),
            model=foreign.text(found, "runspan.usage.model"),
            provider=foreign.text(found, "runspan.usage.provider"),
            cumulative=found.get("runspan.usage.cumulative") is True,
        )
        row.reports += (report,)


def labels_in(attributes: Attributes) -> dict[str, Any]:
    """The attributes that the user gave."""
    keys = list(filter(foreign.is_label, attributes))
    if not foreign.is_ours(attributes) or n.RUNSPAN_ADDED in attributes:
        theirs = attributes.get(n.RUNSPAN_ADDED, keys)
        keys = [key for key in keys if key not in theirs or foreign.what_it_holds(key) == "plain"]
    # Phoenix's profile has the labels again as JSON.
    is_profiled = OPENINFERENCE.kind in attributes
    return {key: attributes[key] for key in keys if not (key == "metadata" and is_profiled)}


def _usage_in(attributes: Attributes, keys: dict[str, str]) -> Usage | None:
    stated = ((field, key) for field, key in keys.items() if key in attributes)
    found = {field: foreign.number(attributes, [key]) for field, key in stated}
    known = {
        f: value if f == "cost" else int(value) for f, value in found.items() if value is not None
    }
    return Usage(**known) if known else None


def _score(found: Attributes) -> Score:
    return Score(
        name=str(found.get(n.GEN_AI_EVALUATION_NAME)),
        value=_finite(found.get(n.GEN_AI_EVALUATION_SCORE_VALUE)),
        label=foreign.text(found, n.GEN_AI_EVALUATION_SCORE_LABEL),
        by=foreign.text(found, n.RUNSPAN_EVAL_BY),
        explanation=foreign.text(found, n.GEN_AI_EVALUATION_EXPLANATION),
        threshold=_finite(found.get(n.RUNSPAN_EVAL_THRESHOLD)),
        judge=foreign.text(found, n.RUNSPAN_EVAL_JUDGE),
        judge_version=foreign.text(found, n.RUNSPAN_EVAL_JUDGE_VERSION),
        session=foreign.text(found, n.RUNSPAN_EVAL_SESSION),
    )


def _finite(value: Any) -> float | None:
    is_number = isinstance(value, int | float) and abs(value) < 1e300 and math.isfinite(value)
    return float(value) if is_number else None


def chosen(rows: list[Row], failed: bool, depth: int | None) -> list[Row]:
    """The rows to show: with `failed`, only failures and their ancestors, down to `depth`."""
    if failed:
        kept, wanted_above = [], 0
        for row in reversed(rows):
            if row.outcome in TROUBLE or row.depth < wanted_above:
                kept.append(row)
                wanted_above = row.depth
        rows = kept[::-1]
    return [row for row in rows if depth is None or row.depth < depth]
