"""The figures at the foot of a waterfall."""

from __future__ import annotations

import heapq
from collections import Counter
from itertools import zip_longest

import msgspec

from runspan.traces.rows import Row, Spent

_SLOWEST = 3


class Step(msgspec.Struct):
    name: str
    span_id: str
    duration_ns: int
    estimated: bool


class Summary(msgspec.Struct):
    """The totals are the runs' own, which can be above the sum by model."""

    spans: int
    traces: int
    slowest: list[Step]
    failed_tools: dict[str, int]
    tokens_by_model: list[Spent]
    input_tokens: int
    output_tokens: int
    cost: float


def of(rows: list[Row]) -> Summary:
    leaves = [
        row for row, after in zip_longest(rows, rows[1:]) if not after or after.depth <= row.depth
    ]
    slowest = heapq.nlargest(_SLOWEST, leaves, key=lambda row: row.duration_ns)
    models: dict[str, Spent] = {}
    for spent in (spent for row in rows for spent in row.spent):
        total = models.setdefault(spent.model, Spent(spent.model))
        total.input_tokens += spent.input_tokens
        total.output_tokens += spent.output_tokens
    return Summary(
        len(rows),
        len({row.trace_id for row in rows}),
        [Step(row.name, row.span_id, row.duration_ns, row.estimated) for row in slowest],
        dict(
            Counter(row.tool for row in rows if row.tool and row.outcome == "failed").most_common()
        ),
        list(models.values()),
        max(int(_total(rows, "input_tokens")), sum(s.input_tokens for s in models.values())),
        max(int(_total(rows, "output_tokens")), sum(s.output_tokens for s in models.values())),
        _total(rows, "cost"),
    )


def _total(rows: list[Row], field: str) -> float:
    """The sum over the outermost rows that have the field."""
    total, within = 0, None
    for row in rows:
        if within is None or row.depth <= within:
            within = None if (value := getattr(row, field)) is None else row.depth
            total += value or 0
    return total
