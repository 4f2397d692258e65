"""Adds up usage, and decides the one span that states each token as `gen_ai.usage.*`.

A scope that ends tells every open scope above it what it spent. So a scope that ends before the
work beneath it still has the tokens spent so far.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

from msgspec.structs import replace

from runspan.engine.nodes import Beneath, Node
from runspan.events import Result, Usage, UsageReport
from runspan.events.usage import beyond, has_tokens, larger, summed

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
    usage = Usage(**{field: getattr(note, field) for field in Usage.__struct_fields__})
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


def add_up(node: Node, result: Result, *, replayed: bool) -> tuple[Result, bool]:
    """The result with its total, and whether its span is the one to state the tokens."""
    kind, beneath = node.kind, node.beneath or _NOTHING
    total = larger(larger(result.usage, beneath.usage), result.total)
    spends = kind.model_call or kind.agent
    states_tokens = (
        spends
        and total is not None
        and not (beneath.on_spans or beneath.spenders or result.counted_elsewhere)
    )
    own = total if beneath.usage is None else beyond(total, beneath.usage)
    unknown = kind.model_call and node.beneath is None and not (has_tokens(total) or result.cached)
    # A figure of the scope's own that exceeds what was counted beneath covers what that lacked.
    covered = has_tokens(result.usage) and own is not None and bool(own.input or own.output)
    lacks_usage = result.usage_complete is False or (beneath.lacks_usage and not covered)
    lacks_cost = result.cost_complete is False or (beneath.lacks_cost and not (own and own.cost))
    estimated = result.cost_source == "estimated" or beneath.estimated

    above = node.open_parent()
    while above is not None:
        sums = above.beneath = above.beneath or Beneath()
        sums.usage = summed(sums.usage, own)
        sums.spenders -= spends
        if has_tokens(total) and (states_tokens or result.counted_elsewhere):
            sums.on_spans = True
        if unknown or result.usage_complete is False:
            sums.lacks_usage = True
        if result.cost_complete is False or (kind.model_call and _is_unpriced(result, total)):
            sums.lacks_cost = True
        sums.estimated |= estimated
        above = above.open_parent()

    changes: dict[str, Any] = {} if total is None else {"total": total}
    if kind.totals and not replayed and (lacks_usage or beneath.spenders):
        changes["usage_complete"] = False
    if total is not None and total.cost is not None and (estimated or not replayed):
        changes["cost_source"] = "estimated" if estimated else "reported"
        if kind.totals and (lacks_cost or beneath.spenders):
            changes["cost_complete"] = False
    return replace(result, **changes) if changes else result, states_tokens


def _is_unpriced(result: Result, total: Usage | None) -> bool:
    return not result.cached and (total is None or total.cost is None)


def add_foreign(node: Node, usage: Usage | None) -> None:
    """Adds a model call that another library's span states, beneath `node`."""
    for above in node.upwards():
        sums = above.beneath = above.beneath or Beneath()
        sums.usage = summed(sums.usage, usage)
        sums.on_spans |= usage is not None
        sums.lacks_usage |= usage is None
        sums.lacks_cost |= usage is None or usage.cost is None
