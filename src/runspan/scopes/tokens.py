"""Adds up usage, and decides the one span that states each token as `gen_ai.usage.*`."""

from __future__ import annotations

from functools import reduce

from runspan.events import Usage, UsageReport
from runspan.events.usage import larger, summed
from runspan.runs import Node

CLAIMANTS = frozenset({"chat", "embeddings", "dispatch"})

_UNNAMED = (None, None)
_BEFORE_FALLBACK = "before a fallback"


def _claimant_above(node: Node) -> Node | None:
    above = node.parent
    while above is not None and above.kind not in CLAIMANTS:
        above = above.parent
    return above


def reserve(node: Node) -> None:
    """While a claimant is open, the one above it must assume that it will state tokens."""
    if above := _claimant_above(node):
        above.claims += 1


def report(node: Node, note: UsageReport) -> None:
    reported = node.tally.reported
    usage = Usage(
        note.input, note.output, note.cache_read, note.cache_write, note.reasoning, note.cost
    )
    key = (note.provider, note.model)
    if note.cumulative:
        for restated in list(reported) if key == _UNNAMED else (key, _UNNAMED):
            if restated != _BEFORE_FALLBACK:
                usage = larger(usage, reported.pop(restated, None)) or usage
    reported[key] = summed(reported.get(key), usage)
    node.tally.usage_complete = note.complete


def fall_back(node: Node) -> None:
    """The substitute counts afresh, so its running totals restate nothing from before."""
    if reported := node.tally.reported:
        node.tally.reported = {_BEFORE_FALLBACK: reduce(summed, reported.values())}


def settle(node: Node) -> bool:
    """Records the scope's total and passes it up. Returns whether its span states the tokens."""
    recorded = node.recorded
    if node.tallied is not None and node.tallied.reported:
        reported = reduce(summed, node.tallied.reported.values())
        recorded["usage"] = larger(recorded.get("usage"), reported)
    total = larger(larger(recorded.get("usage"), node.below), recorded.get("total"))
    if total is not None:
        recorded["total"] = total
        above = node.parent
        while above is not None and above.ended:
            above = above.parent
        if above is not None:
            above.below = summed(above.below, total)
    if node.kind not in CLAIMANTS or node.claims:
        return False
    if total is not None and (total.input is not None or total.output is not None):
        return True
    if claimant := _claimant_above(node):
        claimant.claims -= 1
    return total is not None
