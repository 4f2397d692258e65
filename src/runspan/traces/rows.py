"""Reads anyone's spans into the rows that `show` draws."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from runspan.otel import foreign
from runspan.otel import names as n
from runspan.otel.spans import SCORE_EVENT
from runspan.traces import tree
from runspan.traces.spans import Attributes, attributes_of, ids_of

_INPUT = foreign.names_of(n.GEN_AI_USAGE_INPUT_TOKENS)
_OUTPUT = foreign.names_of(n.GEN_AI_USAGE_OUTPUT_TOKENS)
TROUBLE = ("failed", "abandoned")


class Score(msgspec.Struct, omit_defaults=True):
    name: str
    value: float | None = None
    label: str | None = None
    late: bool = False


class Spent(msgspec.Struct, omit_defaults=True):
    model: str
    input_tokens: int = 0
    output_tokens: int = 0


class Row(msgspec.Struct, omit_defaults=True, eq=False):
    """`input_tokens`, `output_tokens` and `cost` are totals. `spent` is what only this span has."""

    name: str
    trace_id: str
    span_id: str
    depth: int
    start_ns: int
    duration_ns: int
    outcome: str
    parent_span_id: str | None = None
    estimated: bool = False
    error_type: str | None = None
    error_message: str | None = None
    tool: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    spent: list[Spent] = []
    scores: list[Score] = []
    warnings: list[str] = []


def of(spans: Iterable[ReadableSpan]) -> list[Row]:
    """Parents come before their children. A late score joins the row that it judges."""
    branches = tree.grow({ids_of(span): span for span in spans}.values())
    rows: dict[tree.Branch, Row] = {}
    for branch in branches:
        span = branch.span
        late = attributes_of(span).get(n.RUNSPAN_SCOPE) == "evaluation"
        if late and branch.parent in rows and not branch.children:
            rows[branch.parent].scores += _scores(span, late)
        else:
            rows[branch] = _row(span, branch.depth, late)
    spent_beneath: set[tree.Branch | None] = set()
    for branch, row in reversed(rows.items()):
        if branch not in spent_beneath:
            row.spent = _spent(branch.span)
        if row.spent or branch in spent_beneath:
            spent_beneath.add(branch.parent)
    return list(rows.values())


def chosen(rows: list[Row], failed: bool, depth: int | None) -> list[Row]:
    if failed:
        kept, wanted_above = [], 0
        for row in reversed(rows):
            if row.outcome in TROUBLE or row.depth < wanted_above:
                kept.append(row)
                wanted_above = row.depth
        rows = kept[::-1]
    return [row for row in rows if depth is None or row.depth < depth]


def _first(attributes: Attributes, keys: Iterable[str], kind: Any) -> Any:
    for key in keys:
        value = attributes.get(key)
        if isinstance(value, kind) and (
            kind is str or (abs(value) < 1e18 and math.isfinite(value))
        ):
            return value
    return None


def _row(span: ReadableSpan, depth: int, late: bool) -> Row:
    attributes, (trace_id, span_id) = attributes_of(span), ids_of(span)
    failed = span.status.status_code is StatusCode.ERROR
    kind = foreign.kind_of(attributes)
    is_tool = kind is not None and kind.tool_call
    error_type, code = (
        _first(attributes, [n.ERROR_TYPE], str),
        _first(attributes, [n.PROCESS_EXIT_CODE], int),
    )
    return Row(
        span.name,
        f"{trace_id:032x}",
        f"{span_id:016x}",
        depth,
        span.start_time or 0,
        max((span.end_time or 0) - (span.start_time or 0), 0),
        _first(attributes, [n.RUNSPAN_OUTCOME], str) or ("failed" if failed else "done"),
        parent_span_id=f"{span.parent.span_id:016x}" if span.parent else None,
        estimated=attributes.get(n.RUNSPAN_TIME_ESTIMATED) is True,
        error_type=f"exit code {code}" if code and error_type == "nonzero_exit" else error_type,
        error_message=span.status.description,
        tool=(_first(attributes, [n.GEN_AI_TOOL_NAME], str) or span.name) if is_tool else None,
        input_tokens=_first(attributes, (n.RUNSPAN_USAGE_INPUT_TOKENS, *_INPUT), int),
        output_tokens=_first(attributes, (n.RUNSPAN_USAGE_OUTPUT_TOKENS, *_OUTPUT), int),
        cost=_first(attributes, foreign.COST, int | float),
        scores=list(_scores(span, late)),
        warnings=[
            str(found.get("runspan.warning.code")) for found in _events(span, "runspan.warning")
        ],
    )


def _events(span: ReadableSpan, name: str) -> Iterator[Attributes]:
    return (attributes_of(event) for event in span.events if event.name == name)


def _scores(span: ReadableSpan, late: bool) -> Iterator[Score]:
    for found in _events(span, SCORE_EVENT):
        value = _first(found, [n.GEN_AI_EVALUATION_SCORE_VALUE], int | float)
        label = _first(found, [n.GEN_AI_EVALUATION_SCORE_LABEL], str)
        yield Score(str(found.get(n.GEN_AI_EVALUATION_NAME)), value, label, late)


def _spent(span: ReadableSpan) -> list[Spent]:
    """An agent whose calls are unknown may still have reported its tokens by model."""
    attributes = attributes_of(span)
    own = [_first(attributes, keys, int) or 0 for keys in (_INPUT, _OUTPUT)]
    reported = [
        Spent(
            model,
            *(_first(found, [f"runspan.usage.{side}"], int) or 0 for side in ("input", "output")),
        )
        for found in _events(span, "runspan.usage")
        if (model := _first(found, ["runspan.usage.model"], str))
    ]
    if reported and own == [
        sum(s.input_tokens for s in reported),
        sum(s.output_tokens for s in reported),
    ]:
        return reported
    model = foreign.text(attributes, n.GEN_AI_RESPONSE_MODEL, n.GEN_AI_REQUEST_MODEL)
    return [Spent(model or "unknown", *own)] if any(own) else []
