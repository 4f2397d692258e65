"""One whole trace, with each span, score and token once. Every reader starts from this."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from operator import attrgetter

from msgspec.structs import replace
from opentelemetry.sdk.trace import ReadableSpan

from runspan.engine.prices import Prices
from runspan.events import Usage
from runspan.events.usage import sum_of
from runspan.traces import accounts, rows
from runspan.traces.rows import Row
from runspan.traces.saved import SavedSpan, readable, saved

# What a judge does is traced under an id that starts so, which every library and back end keeps.
OF_A_JUDGE = b"judge:".hex()

_KNOWN_AT_THE_START = ("labels", "model", "provider", "run_id")


class Trace:
    """`rows` are in the order of their tree. `spans` is empty where only figures were read.

    `top` is the first outermost span of GenAI work, and a trace with none is no run.
    """

    def __init__(
        self,
        found: list[Row],
        spans: Mapping[str, SavedSpan] = {},
        prices: Prices | None = None,
    ) -> None:
        self.id = found[0].trace_id
        self.rows = accounts.arranged(found, prices)
        self.spans = spans
        self.originals: Mapping[str, ReadableSpan] = {}  # where it was read from memory
        self.tops = list(accounts.outermost(self.rows))
        self.top = self.tops[0] if self.tops else None
        self._prices = prices

    @cached_property
    def usage(self) -> Usage:
        return sum_of(spent.usage for row in self.rows for spent in row.spent) or Usage()

    @cached_property
    def gaps(self) -> list[accounts.Gap]:
        return list(accounts.gaps(self.rows))

    def only(self, field: str) -> str | None:
        """The one session, principal or tenant that its spans name, if there is just one."""
        values = set(map(attrgetter(field), self.rows)) - {None}
        return values.pop() if len(values) == 1 else None

    @property
    def head(self) -> Row:
        """The row that stands for the trace: its top, or its first if it is no run."""
        return self.top or self.rows[0]

    @property
    def start_ns(self) -> int:
        return self.head.start_ns

    def is_called(self, start: str) -> bool:
        """Whether its id, or that of a run in it, starts so."""
        ids = (self.id, *(row.run_id for row in self.rows if row.run_id))
        return any(each.lower().startswith(start.lower().removeprefix("tr-")) for each in ids)

    def readable(self, span_id: str) -> ReadableSpan:
        return self.originals.get(span_id) or readable(self.spans[span_id])

    def through(self, admit: Callable[[SavedSpan], SavedSpan]) -> Trace:
        return of_spans(map(admit, self.spans.values()), self._prices)


def of_spans(spans: Iterable[SavedSpan], prices: Prices | None = None) -> Trace:
    """The spans are of one trace. Of two copies of one, the fuller is kept."""
    by_id: dict[str, SavedSpan] = {}
    logs = []
    for span in spans:
        if span.witness == "log":
            logs.append(span)
        elif (twin := by_id.setdefault(span.span_id, span)) is not span:
            by_id[span.span_id] = max(twin, span, key=_fullness)
    for log in logs:
        if (owner := by_id.get(log.span_id)) is not None:
            by_id[log.span_id] = replace(owner, events=owner.events + log.events)
    return Trace([rows.of_span(span) for span in by_id.values()], by_id, prices)


def _fullness(span: SavedSpan) -> tuple[bool, int]:
    return rows.of_span(span).outcome != "abandoned", len(span.attributes)


def from_spans(groups: Iterable[list[SavedSpan]], prices: Prices | None = None) -> Iterator[Trace]:
    for spans in groups:
        is_a_judges = spans[0].trace_id.startswith(OF_A_JUDGE)
        if not is_a_judges and any(span.witness != "log" for span in spans):
            yield of_spans(spans, prices)


def in_memory(spans: Iterable[ReadableSpan], prices: Prices | None = None) -> list[Trace]:
    """The traces of these spans, oldest first."""
    groups: dict[str, list[SavedSpan]] = {}
    originals: dict[str, dict[str, ReadableSpan]] = {}
    for span in spans:
        copy = saved(span)
        groups.setdefault(copy.trace_id, []).append(copy)
        originals.setdefault(copy.trace_id, {})[copy.span_id] = span
    traces = list(from_spans(groups.values(), prices))
    for trace in traces:
        trace.originals = originals[trace.id]
    return sorted(traces, key=attrgetter("start_ns"))


def from_rows(groups: Iterable[list[Row]], prices: Prices | None = None) -> Iterator[Trace]:
    """A step that the files of several sessions hold is counted in the first."""
    seen: set[int] = set()
    for group in groups:
        by_id: dict[str, Row] = {}
        for row in group:
            if (twin := by_id.setdefault(row.span_id, row)) is not row:
                by_id[row.span_id] = _fuller(twin, row)
        known = [row for row in by_id.values() if row.record_id is not None]
        for row in known:
            if hash(row.record_id) in seen:
                row.repeats, row.usage = True, None
        seen.update(hash(row.record_id) for row in known)
        is_a_copy = known and all(row.repeats for row in known)
        if not (is_a_copy or group[0].trace_id.startswith(OF_A_JUDGE)):
            yield Trace(list(by_id.values()), prices=prices)


def _fuller(first: Row, second: Row) -> Row:
    """A scope may start in one file of a rotation, and end in the next."""
    kept, other = (second, first) if first.outcome == "abandoned" else (first, second)
    for field in _KNOWN_AT_THE_START:
        setattr(kept, field, getattr(kept, field) or getattr(other, field))
    return kept
