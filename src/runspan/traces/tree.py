"""Puts ended spans into their trees, whatever their parents claim."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from opentelemetry.sdk.trace import ReadableSpan

from runspan.traces.spans import ids_of


@dataclass(eq=False)
class Branch:
    span: ReadableSpan
    depth: int = 0
    parent: Branch | None = None
    children: list[Branch] = field(default_factory=list)


def grow(spans: Iterable[ReadableSpan]) -> list[Branch]:
    """Every span once, each before its children, and siblings by their start.

    A span whose parent is missing, or is its own descendant, is at the top.
    """
    branches = [Branch(span) for span in sorted(spans, key=lambda span: span.start_time or 0)]
    by_id = {ids_of(branch.span): branch for branch in reversed(branches)}
    for branch in branches:
        if parent := branch.span.parent:
            branch.parent = by_id.get((parent.trace_id, parent.span_id))
        if branch.parent is not None:
            branch.parent.children.append(branch)
    ordered: dict[Branch, None] = {}
    for top in sorted(branches, key=lambda branch: branch.parent is not None):
        if top in ordered:
            continue
        if top.parent is not None:
            top.parent.children.remove(top)
            top.parent = None
        waiting = [top]
        while waiting:
            branch = waiting.pop()
            branch.depth = branch.parent.depth + 1 if branch.parent else 0
            ordered[branch] = None
            waiting += reversed(branch.children)
    return list(ordered)
