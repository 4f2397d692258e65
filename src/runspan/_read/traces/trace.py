"""One whole trace, with each span, score and token once. Every reader starts from this."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import filterfalse
from operator import attrgetter

from msgspec.structs import replace
from opentelemetry.sdk.trace import ReadableSpan

from runspan._core.conventions import names as n
from runspan._core.events import Usage
from runspan._core.events.usage import sum_of
from runspan._read.traces import accounts, rows
from runspan._read.traces.ending import Ending, causes, ending_of
from runspan._read.traces.rows import LATE_SCORE, Row
from runspan._read.traces.saved import SavedSpan, readable, saved
from runspan._read.traces.store import SessionScores
from runspan._record.engine.prices import Prices

# What a judge does is traced under an id that starts so, which every library and back end keeps.
OF_A_JUDGE = b"judge:".hex()


SAMPLE_NOTE = (
    "These runs are a sample that favours failures, since runspan.Keep chose them. "
    "The metrics have the true rates."
)


class Trace:
    """One trace, read from its spans. `rows` are in tree order, and `spans` has each by its id.

    `top` is the first outermost span of GenAI work, and a trace with none is no run.
    """

    def __init__(self, spans: Mapping[str, SavedSpan], prices: Prices | None = None) -> None:
        self.spans, self._prices = spans, prices
        found = list(map(rows.of_span, spans.values()))
        self.id = found[0].trace_id
        self.rows = accounts.arranged(found, None if prices is None else self._estimate_cost)
        self.originals: Mapping[str, ReadableSpan] = {}  # where it was read from memory
        self.tops = list(accounts.outermost(self.rows))
        self.top = self.tops[0] if self.tops else None

    def _estimate_cost(self, call: Row) -> None:
        assert self._prices is not None
        accounts.estimate_cost(call, self.spans[call.span_id].attributes, self._prices)

    @cached_property
    def ending(self) -> Ending:
        """How its run ended. Only a trace with a `top` has one."""
        return ending_of(self.rows, self.tops, self.spans)

    @cached_property
    def causes(self) -> dict[Row, Row]:
        """For each failed or abandoned row, the row where that began."""
        return causes(self.rows)

    @property
    def keep_share(self) -> float | None:
        """The share of ordinary runs that its writer kept, if that writer used `Keep`."""
        marked = (self.rows[0], *self.tops)
        shares = (self.spans[row.span_id].attributes.get(n.RUNSPAN_KEEP_SHARE) for row in marked)
        return next((each for each in shares if isinstance(each, int | float) and each < 1), None)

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

    def work_spans(self) -> list[ReadableSpan]:
        """Its spans in the order of their ends, without those of scores."""
        work = [s for s in self.spans.values() if s.attributes.get(n.RUNSPAN_SCOPE) != LATE_SCORE]
        return [self.readable(span.span_id) for span in sorted(work, key=attrgetter("end_ns"))]

    def readable(self, span_id: str) -> ReadableSpan:
        return self.originals.get(span_id) or readable(self.spans[span_id])

    def through(self, admit: Callable[[SavedSpan], SavedSpan]) -> Trace:
        """The trace read again from what `admit` makes of each span."""
        return of_spans(map(admit, self.spans.values()), self._prices)


def of_spans(spans: Iterable[SavedSpan], prices: Prices | None = None) -> Trace:
    """The trace of these spans. Of two copies of one span, the fuller is kept."""
    by_id: dict[str, SavedSpan] = {}
    logs = []
    for span in spans:
        if span.provenance == "log":
            logs.append(span)
        elif (earlier := by_id.setdefault(span.span_id, span)) is not span:
            by_id[span.span_id] = _fuller(earlier, span)
    for log in logs:
        if (owner := by_id.get(log.span_id)) is not None:
            by_id[log.span_id] = replace(owner, events=owner.events + log.events)
    return Trace(by_id, prices)


def _fuller(first: SavedSpan, second: SavedSpan) -> SavedSpan:
    def fullness(span: SavedSpan) -> tuple[bool, bool, int]:
        is_abandoned = span.attributes.get(n.RUNSPAN_OUTCOME) == "abandoned"
        return span.has_ended, not is_abandoned, len(span.attributes)

    return max(first, second, key=fullness)


def from_spans(
    groups: Iterable[list[SavedSpan]], replaced: Callable[[SavedSpan], bool], prices: Prices | None
) -> Iterator[Trace]:
    """A trace for each group of spans, without the scores that `replaced` says are out of date."""
    for spans in groups:
        spans = list(filterfalse(replaced, spans))
        if any(span.provenance != "log" for span in spans) and not spans[0].trace_id.startswith(
            OF_A_JUDGE
        ):
            yield of_spans(spans, prices)


def in_memory(spans: Iterable[ReadableSpan], prices: Prices | None = None) -> list[Trace]:
    """The traces of these spans, oldest first."""
    groups: dict[str, list[SavedSpan]] = {}
    originals: dict[str, dict[str, ReadableSpan]] = {}
    session_scores = SessionScores()
    for span in spans:
        session_scores.add(copy := saved(span))
        groups.setdefault(copy.trace_id, []).append(copy)
        originals.setdefault(copy.trace_id, {})[copy.span_id] = span
    traces = list(from_spans(groups.values(), session_scores.is_replaced, prices))
    for trace in traces:
        trace.originals = originals[trace.id]
    return sorted(traces, key=attrgetter("start_ns"))
