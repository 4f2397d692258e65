"""Adds up usage, and decides the one span that states each token as `gen_ai.usage.*`.

A scope that ends tells every open scope above it what it spent. So a scope that ends before the
work beneath it still has the tokens spent so far.
"""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec.structs import replace

from runspan._core.events import Result, Usage, UsageReport
from runspan._core.events.usage import (
    add_report,
    after_fallback,
    beyond,
    excess,
    has_tokens,
    larger,
    sum_of,
    summed,
)
from runspan._record.engine.nodes import ChildTotals, Node
from runspan._record.engine.prices import Call, Estimate, Prices

_NOTHING = ChildTotals()


def expect_spending(node: Node) -> None:
    """Tells the scopes above that their totals lack a part until this scope ends."""
    above = node.open_parent()
    while above is not None:
        if above.beneath is None:
            above.beneath = ChildTotals()
        above.beneath.spenders += 1
        above = above.open_parent()


def report(node: Node, note: UsageReport) -> None:
    """Adds a usage note to what the scope has been told that it spent."""
    add_report(node.tally.reported, note)
    node.tally.reports_complete = note.complete


def fall_back(node: Node) -> None:
    """Starts the scope's usage notes afresh, because another model has taken over."""
    node.tally.reported = after_fallback(node.tally.reported)


def with_reports(node: Node, result: Result) -> Result:
    """The result with what the scope's usage notes add up to."""
    tally = node.tallied
    if tally is None or not tally.reported:
        return result
    usage = larger(result.usage, sum_of(tally.reported.values()))
    if tally.reports_complete is False:
        return replace(result, usage=usage, usage_complete=False)
    return replace(result, usage=usage)


def priced(node: Node, result: Result, prices: Prices) -> Result:
    """A model call's result, with an estimate in its total unless its cost was reported."""
    usage, asked = result.total or result.usage or Usage(), node.started.payload
    is_settled = usage.cost is not None and (result.total or result.cost_source != "estimated")
    if is_settled or result.cached or node.beneath is not None:
        return result
    call = Call(
        usage=usage,
        billing=result.billing,
        answered_by=result.response_model,
        asked_for=node.place.name,
        provider=result.provider or getattr(asked, "provider", None),
        address=result.server_address or getattr(asked, "server_address", None),
        time_ns=node.start_ns,
    )
    if (estimate := prices.estimate(call)) is None:
        return result
    return replace(
        result,
        usage=result.usage and replace(result.usage, cost=None),
        total=replace(usage, cost=estimate.cost),
        cost_source="estimated",
        cost_complete=None if estimate.is_complete else False,
    )


class TokenPlacement(msgspec.Struct, frozen=True, gc=False):
    """Which span states the tokens that no span beneath has: the scope's, or an extra one."""

    states_tokens: bool = False
    remainder: Usage | None = None


def _placement(node: Node, result: Result, total: Usage | None, *, pricing: bool) -> TokenPlacement:
    """Decides where the scope's tokens are stated, so that each is on exactly one span."""
    kind, beneath = node.kind, node.beneath or _NOTHING
    spends = kind.model_call or kind.agent
    if total is None or beneath.spenders or result.counted_elsewhere:
        return TokenPlacement()
    if spends and not has_tokens(beneath.on_spans):
        return TokenPlacement(states_tokens=True)
    if not (spends or node.open_parent() is None):
        return TokenPlacement()
    if beneath.unpriced and not pricing:  # A back end prices those calls itself.
        total = replace(total, cost=None)
    return TokenPlacement(remainder=excess(total, beneath.on_spans))


def add_up(
    node: Node, result: Result, *, replayed: bool, pricing: bool
) -> tuple[Result, TokenPlacement]:
    """Adds the scope's usage to every open scope above it.

    It returns the result with its total and any marks of incompleteness, and which span is to state
    the tokens.
    """
    kind, beneath = node.kind, node.beneath or _NOTHING
    total = result.usage
    if beneath.usage or result.total:
        total = larger(larger(total, beneath.usage), result.total)
    reported_cost = _reported_cost(result)
    if total is not None and reported_cost is not None and beneath.estimates:
        total = replace(total, cost=reported_cost)
    placement = _placement(node, result, total, pricing=pricing)
    own = total if beneath.usage is None else beyond(total, beneath.usage)
    stated = placement.remainder
    if placement.states_tokens or result.counted_elsewhere:
        stated = excess(total, beneath.on_spans) if beneath.on_spans else total
    own_tokens = own is not None and bool(own.input or own.output)
    unknown = kind.model_call and node.beneath is None and not (has_tokens(total) or result.cached)
    # A figure of the scope's own that exceeds what was counted beneath covers what that lacked.
    covered = own_tokens and has_tokens(result.usage)
    lacks_usage = result.usage_complete is False or (beneath.lacks_usage and not covered)
    unpriced, estimates = _cost_gaps(node, result, own, own_tokens=own_tokens or unknown)

    above = node.open_parent()
    while above is not None:
        sums = above.beneath = above.beneath or ChildTotals()
        is_all_on_spans = stated is own and sums.on_spans is sums.usage
        sums.usage = summed(sums.usage, own)
        sums.on_spans = sums.usage if is_all_on_spans else summed(sums.on_spans, stated)
        sums.spenders -= kind.model_call or kind.agent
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
    return replace(result, **changes) if changes else result, placement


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


def add_foreign(node: Node, usage: Usage | None, estimate: Estimate | None) -> None:
    """Adds a model call that another library's span states. A cost there is an estimate."""
    spent = replace(usage, cost=estimate.cost) if usage and estimate else usage
    has_cost = spent is not None and spent.cost is not None
    for above in node.upwards():
        sums = above.beneath = above.beneath or ChildTotals()
        sums.usage = summed(sums.usage, spent)
        sums.on_spans = summed(sums.on_spans, spent)
        sums.lacks_usage |= usage is None
        sums.unpriced += not has_cost or (estimate is not None and not estimate.is_complete)
        sums.estimates += has_cost
