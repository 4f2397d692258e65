"""Puts rows in the order of their trees, and gives every call and token to exactly one of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import zip_longest
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from runspan._core.conventions import foreign
from runspan._core.events import ModelUsage, Usage
from runspan._core.events.kinds import OPERATION, REMAINDER
from runspan._core.events.usage import beyond, excess, has_tokens, larger, sum_of, summed
from runspan._core.spans import Attributes
from runspan._read.traces import repeats, tree
from runspan._read.traces.rows import LATE_SCORE, MODEL_CALLS, Row, ScoreRecord
from runspan._record.engine.prices import Call, Prices

UNKNOWN_MODEL = "unknown"


class _Beneath(msgspec.Struct, gc=False):
    """What the rows beneath one row add up to."""

    usage: Usage | None = None
    end: int = 0  # the place after the last row beneath
    has_call: bool = False  # whether a model call is beneath, with no other kind of step between
    estimated: bool = False


class Gap(msgspec.Struct, kw_only=True, gc=False):
    """A row whose tokens or cost are unknown."""

    row: Row
    tokens: bool
    cost: bool


def arranged(trace: list[Row], price: Callable[[Row], object] | None = None) -> list[Row]:
    """The rows in tree order, with each call, token and score counted on exactly one row.

    A late score joins the row that it judges. `price` is called on each model call, to estimate its
    cost.
    """
    trace = _without_remainders(trace)
    trace.sort(key=attrgetter("start_ns"))
    ordered, above, of_the_top = list[Row](), list[Row](), list[ScoreRecord]()
    has_work = any(row.is_work for row in trace)
    for row, depth in tree.walk(trace, attrgetter("span_id"), attrgetter("parent_span_id")):
        del above[depth:]
        if row.kind == LATE_SCORE and above:
            above[-1].scores += row.scores
            above.append(above[-1])
            continue
        if row.kind == LATE_SCORE and row.parent_span_id is None and has_work:
            of_the_top += row.scores
            above.append(row)
            continue
        row.depth = above[-1].depth + 1 if above else 0
        if row.tool is not None:
            row.repeats |= _is_the_same_call(row, above)
        elif row.outcome == "failed" and above and _is_part_of(row, above[-1]):
            above[-1].outcome = "failed"
        ordered.append(row)
        above.append(row)
    if of_the_top:
        top = next(outermost(ordered))
        top.scores = (*of_the_top, *top.scores)
    for row in ordered:
        if row.scores:
            row.scores = _latest(row)
    _join_waiting_calls(ordered)
    writers = {row.foreign for row in ordered if row.is_work}
    if True in writers:
        repeats.mark(ordered)
    _assign_own_usage(ordered, price, is_mixed=len(writers) > 1)
    return ordered


def outermost(trace: list[Row]) -> Iterator[Row]:
    """The rows of GenAI work that have none above them, in order of their start."""
    found = list[Row]()
    inside: int | None = None
    for row in trace:
        if inside is None or row.depth <= inside:
            inside = row.depth if row.is_work else None
            if row.is_work:
                found.append(row)
    return iter(sorted(found, key=attrgetter("start_ns")))


def _latest(row: Row) -> tuple[ScoreRecord, ...]:
    """The row's scores, without those that a later one with the same name and giver replaced.

    One for a call whose span was no longer known is on the run's top, and stays that call's.
    """
    kept = {}
    for given in sorted(row.scores, key=attrgetter("is_held", "time_ns")):
        is_own = row.kind in ("tool", "turn", LATE_SCORE) or given.about in (
            row.span_id,
            row.run_id,
        )
        score = replace(given.score, span_id=row.span_id)
        key = score.name, score.by, score.session, None if is_own else given.about
        kept[key] = replace(given, score=score)
    return tuple(kept.values())


def _without_remainders(trace: list[Row]) -> list[Row]:
    """The rows without remainder spans whose parent is here and has their tokens."""
    if not (remainders := [row for row in trace if row.kind == REMAINDER.name]):
        return trace
    by_id = {row.span_id: row for row in trace}
    for remainder in remainders:
        if parent := by_id.get(remainder.parent_span_id or ""):
            parent.only_sums = False
    return [row for row in trace if row.kind != REMAINDER.name or row.parent_span_id not in by_id]


def _is_the_same_call(tool: Row, above: list[Row]) -> bool:
    """Whether a tool's row repeats the nearest row of work above it.

    A framework, an MCP server and the application may each make a span for one call.
    """
    for outer in reversed(above):
        if outer.kind is None:
            continue
        if outer.tool is None or tool.tool is None:
            return False
        if not (tool.foreign or outer.foreign):
            return tool.tool == outer.tool
        if tool.call_id and tool.call_id == outer.call_id:
            return True
        return tool.tool in outer.tool or outer.tool in tool.tool  # One of them may add a prefix.
    return False


def _join_waiting_calls(trace: list[Row]) -> None:
    """Marks a call's span from before its approval as a repeat of the span from after."""
    if not (waiting := [row for row in trace if row.outcome == "paused" and row.is_tool_call]):
        return
    last_starts: dict[object, int] = {}
    for row in trace:
        key = row.tool, row.call_id
        last_starts[key] = max(last_starts.get(key, 0), row.start_ns)
    for row in waiting:
        row.repeats = last_starts[row.tool, row.call_id] > row.end_ns


def _is_part_of(row: Row, tool: Row) -> bool:
    """Whether the row is a stage of another tracer's tool call.

    Claude Code marks a failure on `claude_code.tool.execution`, and not on the call above it.
    """
    return tool.foreign and tool.tool is not None and row.name.startswith(f"{tool.name}.")


def _assign_own_usage(
    rows: list[Row], price: Callable[[Row], object] | None, *, is_mixed: bool
) -> None:
    """Sets each row's `spent` to the tokens that no row beneath it has.

    In a trace that `is_mixed`, another tracer's spans may have taken our scopes' children.
    """
    by_depth: dict[int, _Beneath] = {}
    for place in reversed(range(len(rows))):
        row = rows[place]
        beneath, is_call = by_depth.pop(row.depth + 1, None), row.kind in MODEL_CALLS
        if is_call and beneath is not None and beneath.has_call:
            row.repeats = True
        elif is_call and price is not None and not row.repeats:
            price(row)
        if beneath is None or beneath.usage is None:
            total = own = row.usage
        else:
            total, own = _total_and_own(row, beneath.usage, estimated=beneath.estimated)
        if is_mixed and row.only_sums and not is_call and has_tokens(own):
            total, own = beneath.usage if beneath else None, None
        if own is not None and own is not repeats.COUNTED_ELSEWHERE:
            row.spent = _by_model(row, own, rows[place + 1 : beneath.end] if beneath else [])
        if (sums := by_depth.get(row.depth)) is None:
            sums = by_depth[row.depth] = _Beneath(end=beneath.end if beneath else place + 1)
        sums.usage = summed(sums.usage, total)
        is_no_step = row.kind is None or (row.foreign and row.kind == OPERATION.name)
        sums.has_call |= is_call or (is_no_step and beneath is not None and beneath.has_call)
        sums.estimated |= row.cost_estimated or (beneath is not None and beneath.estimated)


def estimate_cost(row: Row, attributes: Attributes, prices: Prices) -> None:
    """Prices a model call whose span, which has these attributes, states no cost."""
    if row.usage is None or row.usage.cost is not None or row.cached:
        return
    call = Call(
        usage=row.usage,
        billing=foreign.billing_of(attributes),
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
    """The row's total, and the part of it that is not beneath the row.

    Another library's total may run on from earlier runs, so only the calls are believed.
    """
    stated = row.usage
    if stated and row.foreign and row.is_model_call:  # ADK runs tools and agents beneath a call.
        return summed(stated, beneath) or stated, stated
    if stated is None or (row.foreign and has_tokens(beneath)):
        return beneath, None
    total = larger(stated, beneath) or stated
    if estimated and _is_bill(row):
        total = replace(total, cost=stated.cost)
    own = excess(total, beneath)
    if (total.cost or 0) < (beneath.cost or 0):  # The bill is below the estimates beneath it.
        own = replace(own or Usage(), cost=(total.cost or 0) - (beneath.cost or 0))
    return total, own


def gaps(trace: list[Row]) -> Iterator[Gap]:
    """The rows whose tokens or cost are unknown, and are in no figure reported above them."""
    above: list[tuple[bool, bool]] = []  # whether tokens, and cost, have been reported
    for row, following in zip_longest(trace, trace[1:]):
        del above[row.depth :]
        has_tokens_above, has_cost_above = above[-1] if above else (False, False)
        counted = priced = False
        for spent in row.spent:
            counted |= bool(spent.usage.input or spent.usage.output)
            priced |= spent.usage.cost is not None
        above.append((has_tokens_above or counted, has_cost_above or priced))
        if row.is_model_call and not row.cached:
            whole = row.usage is not None and row.usage.input is not None and row.usage_complete
            lacks_tokens = not (whole or has_tokens_above)
            lacks_cost = not ((priced and row.cost_complete) or has_cost_above)
        elif not row.usage_complete and (following is None or following.depth <= row.depth):
            lacks_tokens, lacks_cost = not has_tokens_above, not has_cost_above  # It left no calls.
        else:  # An agent may know its tokens, and neither its calls nor its cost.
            lacks_tokens = False
            lacks_cost = counted and not (priced or has_cost_above or _has_cost(row))
        if lacks_tokens or lacks_cost:
            yield Gap(row=row, tokens=lacks_tokens, cost=lacks_cost)


def _has_cost(row: Row) -> bool:
    return row.usage is not None and row.usage.cost is not None and row.cost_complete


def _is_bill(row: Row) -> bool:
    """Whether the row's cost was reported, is complete, and so covers all beneath it."""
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


def _by_model(row: Row, own: Usage, beneath: list[Row]) -> tuple[ModelUsage, ...]:
    """Shares a row's own usage out among models.

    An agent's own report may hold calls that have no span, and say which model made them.
    """
    if row.kind in MODEL_CALLS:
        return (ModelUsage(row.model or UNKNOWN_MODEL, own),)
    calls = [call for call in beneath if call.is_model_call]
    reported: dict[str, Usage | None] = {}
    for (_, model), usage in row.reported().items():
        if model:
            reported[model] = summed(reported.get(model), usage)
    parts = {}
    for model, stated in reported.items():
        seen = sum_of(call.usage for call in calls if call.model == model)
        parts[model] = beyond(larger(stated, seen), seen) if seen else stated
    whole = sum_of(parts.values()) or Usage()
    adds_up = (whole.input or 0) == (own.input or 0) and (whole.output or 0) == (own.output or 0)
    if len(parts) > 1 and adds_up:
        spent = [
            ModelUsage(model, replace(part, cost=None)) for model, part in parts.items() if part
        ]
        return (*spent, *([ModelUsage(UNKNOWN_MODEL, Usage(cost=own.cost))] if own.cost else ()))
    models = {*parts, *(call.model for call in calls)} or {row.model}
    return (ModelUsage((models.pop() if len(models) == 1 else None) or UNKNOWN_MODEL, own),)
