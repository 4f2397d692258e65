"""Puts ended spans into their trees, whatever their parents claim."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from opentelemetry.sdk.trace import ReadableSpan

from runspan._core.spans import ids_of

T = TypeVar("T")


def walk(
    items: Sequence[T], own_id: Callable[[T], Hashable], parent_id: Callable[[T], Hashable]
) -> Iterator[tuple[T, int]]:
    """Every item once, with its depth, before its children. Siblings keep their order.

    An item whose parent is missing, or is its own descendant, is at the top.
    """
    known = set(map(own_id, items))
    children: dict[Hashable, list[T]] = {}
    tops = []
    for item in items:
        if (above := parent_id(item)) in known:
            children.setdefault(above, []).append(item)
        else:
            tops.append(item)
    del known
    waiting = [(top, 0) for top in reversed(tops)]
    while waiting or children:
        if not waiting:  # What is left goes round in a circle.
            waiting = [(top, 0) for top in reversed(children.pop(next(iter(children))))]
        item, depth = waiting.pop()
        yield item, depth
        if beneath := children.pop(own_id(item), None):
            waiting += [(child, depth + 1) for child in reversed(beneath)]


@dataclass(eq=False)
class Branch:
    """A span with its place in its tree."""

    span: ReadableSpan
    depth: int = 0
    parent: Branch | None = None
    children: list[Branch] = field(default_factory=list)


def grow(spans: Iterable[ReadableSpan]) -> list[Branch]:
    """The spans in the order of `walk`, with siblings by their start."""
    branches, above = list[Branch](), list[Branch]()
    by_start = sorted(spans, key=lambda span: span.start_time or 0)
    for span, depth in walk(by_start, ids_of, _parent_ids):
        del above[depth:]
        branch = Branch(span=span, depth=depth, parent=above[-1] if above else None)
        if branch.parent is not None:
            branch.parent.children.append(branch)
        above.append(branch)
        branches.append(branch)
    return branches


def _parent_ids(span: ReadableSpan) -> tuple[int, int] | None:
    return (span.parent.trace_id, span.parent.span_id) if span.parent else None
