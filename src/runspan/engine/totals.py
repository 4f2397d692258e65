"""Adds up usage, and decides the one span that states each token as `gen_ai.usage.*`.

A scope that ends tells every open scope above it what it spent. So a scope that ends before the
work beneath it still has the tokens spent so far.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

from msgspec.structs import replace

from runspan.engine.nodes import Beneath, Node
from runspan.engine.prices import Prices
from runspan.events import Result, Usage, UsageReport
from runspan.events.usage import beyond, has_tokens, larger, summed, usage_in

_UNNAMED = (None, None)
_BEFORE_FALLBACK = "before a fallback"
_NOTHING = Beneath()


def expect_spending(node: Node) -> None:
    """While a model call or an agent is open, the totals above it lack a part."""
    above = node.open_parent()
    while above is not None:
        if above.beneath is None:
            above.beneath = Beneath()
        above.beneath.spenders += 1
        above = above.open_parent()


def report(node: Node, note: UsageReport) -> None:
    reported = node.tally.reported
    usage = usage_in(note)
    key = (note.provider, note.model)
    if note.cumulative:
        for restated in list(reported) if key == _UNNAMED else (key, _UNNAMED):
            if restated != _BEFORE_FALLBACK:
                usage = larger(usage, reported.pop(restated, None)) or usage
    reported[key] = summed(reported.get(key), usage)
    node.tally.reports_complete = note.complete


def fall_back(node: Node) -> None:
    """The substitute counts afresh, so its running totals restate nothing from before."""
    if reported := node.tally.reported:
        node.tally.reported = {_BEFORE_FALLBACK: reduce(summed, reported.values())}


def with_reports(node: Node, result: Result) -> Result:
    """The result with what the scope's usage notes add up to."""
    tally = node.tallied
    if tally is None or not tally.reported:
        return result
    usage = larger(result.usage, reduce(summed, tally.reported.values()))
    if tally.reports_complete is False:
        return replace(result, usage=usage, usage_complete=False)
    return replace(result, usage=usage)


def priced(node: Node, result: Result, prices: Prices) -> Result:
    """A model call's result, with an estimate in its total unless its cost is known."""
    usage, asked = result.total or result.usage, node.started.payload
    if usage is None or usage.cost is not None or result.cached or node.beneath is not None:
        return result
    cost = prices.estimate(
        usage,
        models=(result.response_model, node.place.name),
        provider=result.provider or getattr(asked, "provider", None),
        address=result.server_address or getattr(asked, "server_address", None),
        time_ns=node.start_ns,
    )
    if cost is None:
        return result
    return replace(result, total=replace(usage, cost=cost), cost_source="estimated")


def add_up(node: Node, result: Result, *, replayed: bool, pricing: bool) -> tuple[Result, bool]:
    """The result with its total, and whether its span is the one to state the tokens."""
    kind, beneath = node.kind, node.beneath or _NOTHING
    total = result.usage
    if beneath.usage or result.total:
        total = larger(larger(total, beneath.usage), result.total)
    reported_cost = _reported_cost(result)
    if total is not None and reported_cost is not None and beneath.estimates:
        total = replace(total, cost=reported_cost)
    spends = kind.model_call or kind.agent
    states_tokens = (
        spends
        and total is not None
        and not (beneath.on_spans or beneath.spenders or result.counted_elsewhere)
    )
    own = total if beneath.usage is None else beyond(total, beneath.usage)
    own_tokens = own is not None and bool(own.input or own.output)
    unknown = kind.model_call and node.beneath is None and not (has_tokens(total) or result.cached)
    # A figure of the scope's own that exceeds what was counted beneath covers what that lacked.
    covered = own_tokens and has_tokens(result.usage)
    lacks_usage = result.usage_complete is False or (beneath.lacks_usage and not covered)
    unpriced, estimates = _cost_gaps(node, result, own, own_tokens=own_tokens or unknown)

    above = node.open_parent()
    while above is not None:
        sums = above.beneath = above.beneath or Beneath()
        sums.usage = summed(sums.usage, own)
        sums.spenders -= spends
        if has_tokens(total) and (states_tokens or result.counted_elsewhere):
            sums.on_spans = True
        if unknown or result.usage_complete is False:
            sums.lacks_usage = True
        sums.unpriced += unpriced - beneath.unpriced
        sums.estimates += estimates - beneath.estimates
        above = above.open_parent()

    changes: dict[str, Any] = {} if total is None else {"total": total}
    if kind.totals and not replayed and (lacks_usage or beneath.spenders):
        changes["usage_complete"] = False
    has_cost = total is not None and total.cost is not None
    if has_cost and (estimates or not replayed):
        changes["cost_source"] = "estimated" if estimates else "reported"
    if kind.totals and (unpriced or beneath.spenders) and (pricing or "cost_source" in changes):
        changes["cost_complete"] = False
    return replace(result, **changes) if changes else result, states_tokens


def _reported_cost(result: Result) -> float | None:
    return result.usage.cost if result.usage and result.cost_source != "estimated" else None


def _cost_gaps(
    node: Node, result: Result, own: Usage | None, *, own_tokens: bool
) -> tuple[int, int]:
    """How many parts of the scope's cost are unknown, and how many are estimates."""
    beneath = node.beneath or _NOTHING
    estimated = result.cost_source == "estimated"
    own_cost = own.cost if own else None
    adds_to_beneath = beneath.estimates or beneath.usage is None or own_cost
    if _reported_cost(result) is not None and adds_to_beneath:  # It is the bill for all beneath.
        return int(result.cost_complete is False), 0
    if node.kind.model_call and own_cost is not None:
        lacking = result.usage_complete is False
    else:
        lacking = own_tokens and not (result.cached or own_cost)
    unpriced = max(beneath.unpriced + lacking, result.cost_complete is False)
    return unpriced, max(beneath.estimates, estimated)


def add_foreign(node: Node, usage: Usage | None, *, estimated: bool) -> None:
    """Adds a model call that another library's span states, beneath `node`."""
    for above in node.upwards():
        sums = above.beneath = above.beneath or Beneath()
        sums.usage = summed(sums.usage, usage)
        sums.on_spans |= usage is not None
        sums.lacks_usage |= usage is None
        sums.unpriced += usage is None or usage.cost is None
        sums.estimates += estimated
