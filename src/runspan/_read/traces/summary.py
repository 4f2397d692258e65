"""What is said above and below a waterfall."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import msgspec

from runspan._core.events import Usage
from runspan._core.events.usage import sum_of, summed
from runspan._read.traces import accounts
from runspan._read.traces.figures import as_figures
from runspan._read.traces.rows import Row
from runspan._read.traces.trace import Trace

_SLOWEST = 3


class Heading(msgspec.Struct, kw_only=True):
    """Who ran one trace, and when."""

    trace_id: str
    agent: str | None
    session: str | None
    start_ns: int
    models: list[str]


class SlowStep(msgspec.Struct, kw_only=True):
    """One of the slowest steps."""

    name: str
    span_id: str
    duration_ns: int
    estimated: bool


class TimeSplit(msgspec.Struct, kw_only=True):
    """Time on the clock. While a model and a tool are both at work, it is the model's."""

    model_ns: int = 0
    tools_ns: int = 0
    waiting_ns: int = 0


class Summary(msgspec.Struct, kw_only=True):
    """The totals of some traces. None is unknown, and a total that is not complete lacks a call."""

    spans: int
    traces: int
    runs: list[Heading]
    time: TimeSplit
    slowest: list[SlowStep]
    failed_tools: dict[str, int]
    tokens_by_model: list[dict[str, Any]]
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    usage_complete: bool
    cost_complete: bool
    cost_estimated: bool


def of(whole: Sequence[Trace]) -> Summary:
    traces = [trace.rows for trace in whole]
    rows = [row for trace in traces for row in trace]
    total = sum_of(trace.usage for trace in whole) or Usage()
    by_model: dict[str, Usage] = {}
    for spent in (spent for row in rows for spent in row.spent):
        by_model[spent.model] = summed(by_model.get(spent.model), spent.usage) or spent.usage
    steps = [step for trace in traces for step in _innermost(trace)]
    slowest = heapq.nlargest(_SLOWEST, steps, key=attrgetter("duration_ns"))
    failed = Counter(r.tool or "" for r in rows if r.is_tool_call and r.outcome == "failed")
    gaps = [gap for trace in whole for gap in trace.gaps]
    return Summary(
        spans=len(rows),
        traces=len(traces),
        runs=list(map(heading, traces)),
        time=_time_split(traces),
        slowest=[
            SlowStep(
                name=r.name, span_id=r.span_id, duration_ns=r.duration_ns, estimated=r.estimated
            )
            for r in slowest
        ],
        failed_tools=dict(failed.most_common()),
        tokens_by_model=[spending(model, usage) for model, usage in by_model.items()],
        input_tokens=total.input,
        output_tokens=total.output,
        cost=total.cost,
        usage_complete=not any(gap.tokens for gap in gaps),
        cost_complete=not any(gap.cost for gap in gaps),
        cost_estimated=any(map(accounts.has_estimates, traces)),
    )


def spending(model: str, usage: Usage) -> dict[str, Any]:
    known = {name: value for name, value in as_figures(usage).items() if value is not None}
    return {"model": model, **known}


def heading(trace: list[Row]) -> Heading:
    named = [row.model for row in trace if row.is_model_call]
    named = named or [spent.model for row in trace for spent in row.spent]
    models = Counter(model for model in named if model not in (None, "unknown"))
    return Heading(
        trace_id=trace[0].trace_id,
        agent=next((row.agent for row in trace if row.agent), None),
        session=next((row.session for row in trace if row.session), None),
        start_ns=min(row.start_ns for row in trace),
        models=[str(model) for model, _ in models.most_common()]
        or [row.model for row in trace if row.model][:1],
    )


def _innermost(trace: list[Row]) -> Iterator[Row]:
    """The steps that hold no other. What a library does beneath one is part of that step."""
    steps = [row for row in trace if row.is_work and not row.repeats]
    is_step = set(steps or trace)
    holds_a_step: set[int] = set()  # by depth
    for row in reversed(trace):
        is_holder = row.depth + 1 in holds_a_step
        holds_a_step.discard(row.depth + 1)
        if row in is_step and not is_holder:
            yield row
        if row in is_step or is_holder:
            holds_a_step.add(row.depth)


def _time_split(traces: list[list[Row]]) -> TimeSplit:
    split = TimeSplit()
    for trace in traces:
        calls = [row for row in trace if row.is_model_call and row.is_timed]
        tools = [row for row in trace if row.is_tool_call or row.kind == "retrieval"]
        if not calls and any(row.estimated for row in tools):
            continue  # The gaps between records are the model's time as much as the tools'.
        steps = [row for row in trace if row.is_work]
        model_ns, busy_ns = _covered(calls), _covered(calls + tools)
        split.model_ns += model_ns
        split.tools_ns += busy_ns - model_ns
        split.waiting_ns += _covered(steps) - busy_ns
    return split


def _covered(rows: Iterable[Row]) -> int:
    """For how long at least one of the rows was running."""
    covered = reached = 0
    for row in sorted(rows, key=attrgetter("start_ns")):
        covered += max(row.end_ns - max(row.start_ns, reached), 0)
        reached = max(reached, row.end_ns)
    return covered
