"""A finished span as flat figures, which the waterfall, the page and the report all read."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from runspan.events import Billing, Usage, kinds
from runspan.events.kinds import KINDS
from runspan.events.usage import larger, summed
from runspan.otel import foreign
from runspan.otel import names as n
from runspan.otel.attributes import TOTALS
from runspan.otel.spans import SCORE_EVENT
from runspan.traces.spans import Attributes, attributes_of, ids_of

TROUBLE = ("failed", "abandoned")
LATE_SCORE = "evaluation"
LEAST_ESTIMATE_NS = 10**7  # An estimate shorter than this only keeps records in their order.
MODEL_CALLS = frozenset(kind.name for kind in KINDS.values() if kind.model_call)

_REPORTED = {field: f"runspan.usage.{field}" for field in Usage.__struct_fields__}
_NO_LABELS = (
    *foreign.NAMESPACES,
    *("runspan.", "server.", "error.", "process.", "rpc.", "session.", "user.id"),
    *("input.", "output.", "tag.", "openai.", "aws.bedrock."),
)


class Score(msgspec.Struct, omit_defaults=True, frozen=True, kw_only=True):
    name: str
    value: float | None = None
    label: str | None = None
    late: bool = False


class Spent(msgspec.Struct, omit_defaults=True, kw_only=True, gc=False):
    """Tokens and cost on one model. None is unknown."""

    model: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None

    @classmethod
    def on(cls, model: str | None, usage: Usage) -> Spent:
        return cls(
            model=model or "unknown",
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            cost=usage.cost,
        )

    def add(self, other: Spent) -> None:
        for name in SPENT_FIELDS:
            if (more := getattr(other, name)) is not None:
                setattr(self, name, (getattr(self, name) or 0) + more)


SPENT_FIELDS = Spent.__struct_fields__[1:]


class Row(msgspec.Struct, omit_defaults=True, eq=False, kw_only=True, gc=False):
    """`usage` is what the span states, for itself or as a total. `spent` is what only it has.

    A row that `repeats` is another witness of a call that some other row counts.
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
    agent: str | None = None
    model: str | None = None
    provider: str | None = None
    asked_for: str | None = None
    address: str | None = None
    billing: Billing | None = None
    run_id: str | None = None
    session: str | None = None
    principal: str | None = None
    tenant: str | None = None
    labels: dict[str, Any] | None = None
    record_id: str | None = None  # what other files that repeat this step know it by
    usage: Usage | None = None
    usage_by_model: dict[str, Usage] | None = None
    usage_complete: bool = True
    cost_complete: bool = True
    cost_estimated: bool = False
    cached: bool = False
    spent: tuple[Spent, ...] = ()
    scores: tuple[Score, ...] = ()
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


def of_span(span: ReadableSpan, label: str | None = None) -> Row:
    """Of another library's attributes, only the one named `label` is taken for a label."""
    attributes, (trace_id, span_id) = attributes_of(span), ids_of(span)

    def text(*keys: str) -> str | None:
        return foreign.text(attributes, *keys)

    kind, is_ours = foreign.kind_of(attributes), foreign.is_ours(attributes)
    scope, is_call = attributes.get(n.RUNSPAN_SCOPE), kind is not None and kind.model_call
    is_late = scope == LATE_SCORE
    failed = span.status.status_code is StatusCode.ERROR
    error_type, code = text(n.ERROR_TYPE), attributes.get(n.PROCESS_EXIT_CODE)
    labels = labels_in(attributes) if is_ours else {}
    if label is not None and label in attributes:
        labels[label] = attributes[label]
    is_agent = kind is kinds.DISPATCH or kind is kinds.WORKFLOW
    return Row(
        name=span.name,
        trace_id=f"{trace_id:032x}",
        span_id=f"{span_id:016x}",
        parent_span_id=f"{span.parent.span_id:016x}" if span.parent else None,
        depth=0,
        start_ns=span.start_time or 0,
        duration_ns=max((span.end_time or 0) - (span.start_time or 0), 0),
        outcome=text(n.RUNSPAN_OUTCOME) or ("failed" if failed else "done"),
        kind=scope if is_late or scope == kinds.REMAINDER.name else kind.name if kind else None,
        foreign=not is_ours,
        estimated=attributes.get(n.RUNSPAN_TIME_ESTIMATED) is True,
        error_type=f"exit code {code}" if code and error_type == "nonzero_exit" else error_type,
        error_message=span.status.description,
        tool=(text(n.GEN_AI_TOOL_NAME) or span.name) if kind is kinds.TOOL else None,
        agent=(text(n.GEN_AI_AGENT_NAME) or span.name) if is_agent else None,
        model=text(n.GEN_AI_RESPONSE_MODEL, n.GEN_AI_REQUEST_MODEL),
        provider=text(n.GEN_AI_PROVIDER_NAME),
        asked_for=text(n.GEN_AI_REQUEST_MODEL) if is_call else None,
        address=text(n.SERVER_ADDRESS) if is_call else None,
        billing=foreign.billing_of(attributes) if is_call else None,
        run_id=text(n.RUNSPAN_RUN_ID),
        session=text(n.GEN_AI_CONVERSATION_ID, n.SESSION_ID),
        principal=text(n.RUNSPAN_PRINCIPAL_ID, "user.id"),
        tenant=text(n.RUNSPAN_TENANT_ID),
        labels=labels or None,
        usage=larger(foreign.usage_of(attributes), _usage_in(attributes, TOTALS)),
        usage_by_model=_reports(span) or None,
        usage_complete=attributes.get(n.RUNSPAN_USAGE_COMPLETE) is not False,
        cost_complete=attributes.get(n.RUNSPAN_USAGE_COST_COMPLETE) is not False,
        cost_estimated=attributes.get(n.RUNSPAN_USAGE_COST_SOURCE) == "estimated",
        cached=attributes.get(n.RUNSPAN_RESPONSE_CACHED) is True,
        scores=tuple(_score(found, late=is_late) for found in _events(span, SCORE_EVENT)),
        warnings=tuple(
            str(e.get("runspan.warning.code")) for e in _events(span, "runspan.warning")
        ),
    )


def with_spans(rows: list[Row], spans: Iterable[ReadableSpan]) -> list[tuple[Row, ReadableSpan]]:
    """Each row with the span that it was made of."""
    by_ids = {ids_of(span): span for span in spans}
    return [(row, by_ids[int(row.trace_id, 16), int(row.span_id, 16)]) for row in rows]


def labels_in(attributes: Attributes) -> dict[str, Any]:
    """The attributes that the user gave."""
    return {
        key: value
        for key, value in attributes.items()
        if not key.startswith(_NO_LABELS) and foreign.what_it_holds(key) == "plain"
    }


def _usage_in(attributes: Attributes, keys: dict[str, str]) -> Usage | None:
    found = {field: foreign.number(attributes, [key]) for field, key in keys.items()}
    known = {
        f: value if f == "cost" else int(value) for f, value in found.items() if value is not None
    }
    return Usage(**known) if known else None


def _events(span: ReadableSpan, name: str) -> Iterator[Attributes]:
    return (attributes_of(event) for event in span.events if event.name == name)


def _score(found: Attributes, *, late: bool) -> Score:
    value = found.get(n.GEN_AI_EVALUATION_SCORE_VALUE)
    is_number = isinstance(value, int | float) and abs(value) < 1e300 and math.isfinite(value)
    return Score(
        name=str(found.get(n.GEN_AI_EVALUATION_NAME)),
        value=value if is_number else None,
        label=foreign.text(found, n.GEN_AI_EVALUATION_SCORE_LABEL),
        late=late,
    )


def _reports(span: ReadableSpan) -> dict[str, Usage]:
    reports: dict[str, Usage] = {}
    for found in _events(span, "runspan.usage"):
        model, usage = foreign.text(found, "runspan.usage.model"), _usage_in(found, _REPORTED)
        if model and (whole := summed(reports.get(model), usage)):
            reports[model] = whole
    return reports


def chosen(rows: list[Row], failed: bool, depth: int | None) -> list[Row]:
    if failed:
        kept, wanted_above = [], 0
        for row in reversed(rows):
            if row.outcome in TROUBLE or row.depth < wanted_above:
                kept.append(row)
                wanted_above = row.depth
        rows = kept[::-1]
    return [row for row in rows if depth is None or row.depth < depth]
