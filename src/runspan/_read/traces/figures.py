"""Sums up many runs, in total and by group."""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from operator import attrgetter
from typing import Any

import msgspec

from runspan._core.conventions import foreign
from runspan._core.events import Usage
from runspan._core.events.usage import summed
from runspan._read.traces import accounts
from runspan._read.traces.accounts import Gap
from runspan._read.traces.ending import UNFINISHED, Ending
from runspan._read.traces.rows import Row, number_of
from runspan._read.traces.trace import Trace

KEYS = (
    "model",
    "tool",
    "agent",
    "session",
    "day",
    "tenant",
    "principal",
    "run",
    "error",
    "label:NAME",
)

_OF_A_RUN = ("session", "tenant", "principal")


class ScoreTally:
    """The scores of one name. A label such as "pass" counts as a number, and others by category."""

    def __init__(self) -> None:
        self.count = 0
        self._numbers, self._total = 0, 0.0
        self._labels = Counter[str]()

    def add(self, value: float | None, label: str | None) -> None:
        self.count += 1
        if (number := number_of(value, label)) is not None:
            self._numbers += 1
            self._total += number
        if value is None and label:
            self._labels[label] += 1

    @property
    def mean(self) -> float | None:
        return self._total / self._numbers if self._numbers else None

    def as_data(self) -> dict[str, Any]:
        data = {"count": self.count, "mean": self.mean}
        if self._numbers == self.count:
            return data
        return data | {"labels": dict(self._labels.most_common())}


class Figures:
    """The counts, tokens, cost, times and scores of one group in a report."""

    def __init__(self) -> None:
        self.runs = self.failed_runs = self.failures = 0
        self.model_calls = self.tool_calls = self.failed_tool_calls = 0
        self.unpriced_calls = self.uncounted_calls = 0
        self.spent = Usage()
        self.durations = array("d")
        self._scores: defaultdict[str, ScoreTally] = defaultdict(ScoreTally)

    def add_run(self, ending: Ending, *, timed: bool) -> None:
        self.runs += 1
        self.failed_runs += ending.outcome == "failed"
        if timed and ending.parts[0].is_timed and ending.outcome != UNFINISHED:
            self.durations.append(ending.duration_ns / 1e9)

    def add_row(self, row: Row, gap: Gap | None) -> None:
        """Counts a row's calls, gaps and scores. Its usage is added apart, with `spend`."""
        if row.is_model_call:
            self.model_calls += 1
        elif row.is_tool_call:
            self.tool_calls += 1
            self.failed_tool_calls += row.outcome == "failed"
        if gap is not None:
            self.unpriced_calls += gap.cost
            self.uncounted_calls += gap.tokens
        for given in row.scores:
            self._scores[given.score.name].add(given.score.value, given.score.label)

    def spend(self, usage: Usage) -> None:
        self.spent = summed(self.spent, usage) or usage

    def as_data(self) -> dict[str, Any]:
        durations = sorted(self.durations)
        return {
            **({"failures": self.failures} if self.failures else {}),
            "runs": self.runs,
            "failed_runs": self.failed_runs,
            "model_calls": self.model_calls,
            "tool_calls": self.tool_calls,
            "failed_tool_calls": self.failed_tool_calls,
            **as_figures(self.spent),
            "cost": self.spent.cost and round(self.spent.cost, 10),
            "unpriced_calls": self.unpriced_calls,
            "uncounted_calls": self.uncounted_calls,
            "p50_s": _percentile(durations, 0.5),
            "p95_s": _percentile(durations, 0.95),
            "scores": {name: self._scores[name].as_data() for name in sorted(self._scores)},
        }


def as_figures(usage: Usage) -> dict[str, Any]:
    """The usage under the names that the commands print."""
    return {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read_tokens": usage.cache_read,
        "cache_write_tokens": usage.cache_write,
        "cost": usage.cost,
    }


def _percentile(ordered: list[float], share: float) -> float | None:
    """A percentile, interpolated between the nearest values like DuckDB's `quantile_cont`."""
    if not ordered:
        return None
    place = (len(ordered) - 1) * share
    low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
    return round(low + (high - low) * (place % 1), 9)


class Placed(msgspec.Struct, kw_only=True, gc=False):
    """A row with what it has from the rows above it. `run` is None outside any run."""

    row: Row
    run: Row | None = None
    agent: str | None = None
    tool: str | None = None
    session: str | None = None
    tenant: str | None = None
    principal: str | None = None
    labels: dict[str, Any] | None = None
    is_cause: bool = False  # whether a failure began here

    @property
    def run_key(self) -> str | None:
        return (self.run.run_id or self.run.trace_id) if self.run else None


def placed(trace: Trace, label: str | None = None) -> Iterator[Placed]:
    """Each row with what it inherits. Of other libraries' attributes, only `label` is a label."""
    # The top of a run may not say whose it is, where spans beneath do.
    known: Any = {name: trace.only(name) for name in _OF_A_RUN}
    above = [Placed(row=trace.rows[0], **known)]
    for row in trace.rows:
        del above[row.depth + 1 :]
        outer = above[-1]
        labels, own = outer.labels, row.labels
        if label is not None and row.foreign:
            attributes = trace.spans[row.span_id].attributes
            named = foreign.metadata_in(attributes) | attributes
            own = {label: named[label]} if label in named else None
        if own is not None:
            labels = own if labels is None else labels | own
        here = Placed(
            row=row,
            run=outer.run or (trace.top if row.is_work else None),
            agent=row.agent if row.kind == "dispatch" else outer.agent,
            tool=row.tool if row.is_tool_call else outer.tool,
            session=row.session or outer.session,
            tenant=row.tenant or outer.tenant,
            principal=row.principal or outer.principal,
            labels=labels,
            is_cause=row.outcome == "failed" and trace.causes[row] is row,
        )
        above.append(here)
        yield here


def _key_function(by: str) -> Callable[[Placed], str | None]:
    """The function that gives a row's group for `--by`."""
    if by == "model":
        return lambda here: here.row.model or "unknown" if here.row.is_model_call else None
    if by == "error":
        return lambda here: error_key(here.row) if here.is_cause else None
    if by == "day":
        return lambda here: datetime.fromtimestamp(here.row.start_ns // 10**9).date().isoformat()
    if by == "agent":  # A session may state tokens that none of its agents' runs does.
        return lambda here: here.agent or (here.row.agent if here.row.spent else None)
    if by.startswith("label:"):
        name = by.removeprefix("label:")
        return lambda here: _as_key((here.labels or {}).get(name))
    return attrgetter("run_key" if by == "run" else by)


def error_key(row: Row) -> str:
    """Names a failure by its type and by the span where it began."""
    return f"{'error' if row.error_type in (None, '_OTHER') else row.error_type} in {row.name}"


def _as_key(value: Any) -> str | None:
    return value if isinstance(value, str | None) else msgspec.json.encode(value).decode()


class Tally:
    """The figures of many traces, in total and for each value of the key `by`."""

    def __init__(self, by: str) -> None:
        self.total = Figures()
        self.groups: dict[str | None, Figures] = {}
        self.is_estimated = self.is_sample = False
        self.unfinished = 0
        self.by = by
        self._label = by.removeprefix("label:") if by.startswith("label:") else None
        self._key_of = _key_function(by)

    def add(self, trace: Trace) -> None:
        gaps = {gap.row: gap for gap in trace.gaps}
        self.is_estimated |= accounts.has_estimates(trace.rows)
        groups = set[str | None]()
        for here in placed(trace, self._label):
            row = here.row
            self.total.add_row(row, gaps.get(row))
            for spent in row.spent:
                self.total.spend(spent.usage)
            keys = self._add_to_groups(here, gaps.get(row))
            if here.run is not None:
                groups.update(keys)
        if trace.top is not None:
            is_timed_by_run = self.by not in ("model", "tool", "agent", "error")
            self.total.add_run(trace.ending, timed=True)
            self.unfinished += trace.ending.outcome == UNFINISHED
            self.is_sample |= trace.keep_share is not None
            for key in groups or ([None] if is_timed_by_run else ()):
                self._group(key).add_run(trace.ending, timed=is_timed_by_run)

    def _group(self, key: str | None) -> Figures:
        return self.groups.get(key) or self.groups.setdefault(key, Figures())

    def _add_to_groups(self, here: Placed, gap: Gap | None) -> list[str | None]:
        """Adds a row to its groups, and returns their keys."""
        row, key, by = here.row, self._key_of(here), self.by
        counts = row.is_model_call or row.is_tool_call or row.spent or row.scores
        keys: list[str | None] = []
        if by == "model":
            key = key or (row.spent[0].model if row.spent else None)
            for spent in row.spent:
                self._group(spent.model).spend(spent.usage)
                keys.append(spent.model)
        if key is None and (by in ("model", "tool", "error") or not counts):
            return keys
        group = self._group(key)
        group.add_row(row, gap)
        group.failures += by == "error"
        for spent in row.spent if by != "model" else ():
            group.spend(spent.usage)
        if _is_own_span(row, by) and row.is_timed:
            group.durations.append(row.duration_ns / 1e9)
        return [*keys, key]

    def largest_first(self) -> list[tuple[str | None, Figures]]:
        """The groups, largest first: by failures, by calls, or by cost or else tokens."""
        by_cost = all(group.spent.cost is not None for group in self.groups.values())

        def size(pair: tuple[str | None, Figures]) -> tuple[float, ...]:
            group, spent = pair[1], pair[1].spent
            if self.by == "error":
                return (group.failures, group.runs)
            if self.by == "tool":
                return (group.tool_calls, group.failed_tool_calls)
            tokens = (spent.input or 0) + (spent.output or 0)
            return ((spent.cost or 0) if by_cost else 0, tokens, group.model_calls, group.runs)

        by_name = sorted(self.groups.items(), key=lambda pair: pair[0] or "")
        return sorted(by_name, key=size, reverse=True)


def _is_own_span(row: Row, by: str | None) -> bool:
    """Whether the row is the kind of span that the group is of, and so gives its times."""
    if by == "agent":
        return row.kind == "dispatch" and not row.repeats
    return row.is_model_call if by == "model" else by == "tool" and row.is_tool_call
