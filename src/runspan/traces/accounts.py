"""Puts rows in the order of their trees, and gives every call and token to exactly one of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import attrgetter

import msgspec
from msgspec.structs import replace
from opentelemetry.sdk.trace import ReadableSpan

from runspan.engine.prices import Call, Prices
from runspan.events import Usage
from runspan.events.kinds import REMAINDER
from runspan.events.usage import beyond, has_tokens, larger, summed
from runspan.traces import rows as flat
from runspan.traces import tree
from runspan.traces.rows import LATE_SCORE, MODEL_CALLS, Row, Spent

_ROUNDING = 1e-9  # Sums of costs differ by this much, according to their order.


class _Beneath(msgspec.Struct, gc=False):
    usage: Usage | None = None
    end: int = 0  # the place after the last row beneath
    has_call: bool = False  # whether a model call is beneath, with no other kind of step between
    estimated: bool = False


class Gap(msgspec.Struct, kw_only=True, gc=False):
    row: Row
    tokens: bool
    cost: bool


def of_spans(spans: Iterable[ReadableSpan], prices: Prices | None = None) -> list[Row]:
    by_trace: dict[str, dict[str, Row]] = {}
    for row in sorted(map(flat.of_span, spans), key=attrgetter("start_ns")):
        by_trace.setdefault(row.trace_id, {})[row.span_id] = row
    return [row for trace in by_trace.values() for row in arranged([*trace.values()], prices)]


def arranged(trace: list[Row], prices: Prices | None = None) -> list[Row]:
    """Parents come before their children. A late score joins the row that it judges."""
    trace = _without_remainders(trace)
    trace.sort(key=attrgetter("start_ns"))
    ordered, above = list[Row](), list[Row]()
    for row, depth in tree.walk(trace, attrgetter("span_id"), attrgetter("parent_span_id")):
        del above[depth:]
        if row.kind == LATE_SCORE and above:
            above[-1].scores += row.scores
            above.append(above[-1])
            continue
        row.depth = above[-1].depth + 1 if above else 0
        if row.tool is not None:
            row.repeats |= _is_the_same_call(row, above)
        ordered.append(row)
        above.append(row)
    _share_out(ordered, prices)
    return ordered


def _without_remainders(trace: list[Row]) -> list[Row]:
    """A remainder's tokens are in the total of its parent, if that is here."""
    known = {row.span_id for row in trace}
    return [row for row in trace if row.kind != REMAINDER.name or row.parent_span_id not in known]


def _is_the_same_call(tool: Row, above: list[Row]) -> bool:
    """A framework, an MCP server and the application may each make a span for one call."""
    for outer in reversed(above):
        if outer.kind is not None:
            return outer.tool is not None and (
                tool.foreign or outer.foreign or tool.tool == outer.tool
            )
    return False


def _share_out(rows: list[Row], prices: Prices | None) -> None:
    by_depth: dict[int, _Beneath] = {}
    for place in reversed(range(len(rows))):
        row = rows[place]
        beneath, is_call = by_depth.pop(row.depth + 1, None), row.kind in MODEL_CALLS
        if is_call and beneath is not None and beneath.has_call:
            row.repeats = True
        elif is_call and prices is not None:
            _price(row, prices)
        if beneath is None or beneath.usage is None:
            total = own = row.usage
        else:
            total, own = _total_and_own(row, beneath.usage, estimated=beneath.estimated)
        if own is not None:
            row.spent = _by_model(row, own, rows[place + 1 : beneath.end] if beneath else [])
        if (sums := by_depth.get(row.depth)) is None:
            sums = by_depth[row.depth] = _Beneath(end=beneath.end if beneath else place + 1)
        sums.usage = summed(sums.usage, total)
        sums.has_call |= is_call or (row.kind is None and beneath is not None and beneath.has_call)
        sums.estimated |= row.cost_estimated or (beneath is not None and beneath.estimated)


def _price(row: Row, prices: Prices) -> None:
    if row.usage is None or row.usage.cost is not None or row.cached:
        return
    call = Call(
        usage=row.usage,
        billing=row.billing,
        answered_by=row.model,
        asked_for=row.asked_for,
        provider=row.provider,
        address=row.address,
        time_ns=row.start_ns,
    )
    if (estimate := prices.estimate(call)) is not None:
        row.usage = replace(row.usage, cost=estimate.cost)
        row.cost_estimated, row.cost_complete = True, estimate.is_complete


def _total_and_own(row: Row, beneath: Usage, *, estimated: bool) -> tuple[Usage, Usage | None]:
    """Another library's total may run on from earlier runs, so only the calls are believed."""
    stated = row.usage
    if stated is None or (row.foreign and has_tokens(beneath)):
        return beneath, None
    total = larger(stated, beneath) or stated
    if estimated and _is_bill(row):
        total = replace(total, cost=stated.cost)
    own = beyond(total, beneath)
    if own is None:
        return total, None
    # A figure that is the same in both, or that only the rows beneath know, is not the row's.
    more = {f: v for f, v in msgspec.structs.asdict(own).items() if v and abs(v) > _ROUNDING}
    return total, Usage(**more) if more else None


def gaps(trace: list[Row]) -> Iterator[Gap]:
    """The rows whose tokens or cost are unknown, and are in no figure reported above them."""
    above: list[tuple[bool, bool]] = []  # whether tokens, and cost, have been reported
    for row in trace:
        del above[row.depth :]
        has_tokens_above, has_cost_above = above[-1] if above else (False, False)
        counted = priced = False
        for spent in row.spent:
            counted |= bool(spent.input_tokens or spent.output_tokens)
            priced |= spent.cost is not None
        above.append((has_tokens_above or counted, has_cost_above or priced))
        if row.is_model_call and not row.cached:
            whole = row.usage is not None and row.usage.input is not None and row.usage_complete
            lacks_tokens = not (whole or has_tokens_above)
            lacks_cost = not ((priced and row.cost_complete) or has_cost_above)
        else:  # An agent may know its tokens, and neither its calls nor its cost.
            lacks_tokens = False
            lacks_cost = counted and not (priced or has_cost_above or _has_cost(row))
        if lacks_tokens or lacks_cost:
            yield Gap(row=row, tokens=lacks_tokens, cost=lacks_cost)


def _has_cost(row: Row) -> bool:
    return row.usage is not None and row.usage.cost is not None and row.cost_complete


def _is_bill(row: Row) -> bool:
    return _has_cost(row) and not row.cost_estimated


def has_estimates(trace: list[Row]) -> bool:
    """Whether any cost is an estimate that no reported cost above it replaces."""
    bill: Row | None = None
    for row in trace:
        if bill is None or row.depth <= bill.depth:
            if row.cost_estimated:
                return True
            bill = row if _is_bill(row) else None
    return False


def _by_model(row: Row, own: Usage, beneath: list[Row]) -> tuple[Spent, ...]:
    """An agent's own report may hold calls that have no span, and say which model made them."""
    if row.kind in MODEL_CALLS:
        return (Spent.on(row.model, own),)
    calls = [call for call in beneath if call.is_model_call]
    parts = {}
    for model, reported in (row.usage_by_model or {}).items():
        seen = reduce(summed, (call.usage for call in calls if call.model == model), None)
        parts[model] = beyond(larger(reported, seen), seen) if seen else reported
    whole = reduce(summed, parts.values(), None) or Usage()
    if len(parts) > 1 and (whole.input or 0, whole.output or 0) == (
        own.input or 0,
        own.output or 0,
    ):
        spent = [Spent.on(model, replace(part, cost=None)) for model, part in parts.items() if part]
        return (*spent, *([Spent(model="unknown", cost=own.cost)] if own.cost else ()))
    models = {*parts, *(call.model for call in calls)} or {row.model}
    return (Spent.on(models.pop() if len(models) == 1 else None, own),)
