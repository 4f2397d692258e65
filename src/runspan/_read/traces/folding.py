"""Lays rows out as the lines of a tree, with long runs of alike siblings folded into one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from runspan._read.traces.rows import Row

_SHOWN = 2
_SHORTEST_FOLD = 3


class Line(NamedTuple):
    """One row, or several that are folded. `guides` go before it, and `under` before its notes."""

    rows: list[Row]
    guides: str
    under: str


def lines(rows: list[Row], fold: bool, most_levels: int) -> Iterator[Line]:
    """Yields the lines of the tree. With `fold`, siblings of the same shape are folded."""
    children: dict[Row | None, list[Row]] = defaultdict(list)
    above: list[Row] = []
    for row in rows:
        del above[row.depth :]
        children[above[-1] if above else None].append(row)
        above.append(row)
    shapes: dict[Row, int] = {}
    for row in reversed(rows):
        own = (
            id(row)
            if row.scores or row.warnings or not fold
            else (row.name, row.outcome, row.error_type)
        )
        shapes[row] = hash((own, frozenset(shapes[child] for child in children[row])))
    waiting = [([row], "", "") for row in reversed(children[None])]
    while waiting:
        group, guides, inherited = waiting.pop()
        beneath = list(_grouped(children[group[0]], shapes)) if len(group) == 1 else []
        yield Line(group, guides, inherited + ("│ " if beneath else "  "))
        inherited = inherited if len(inherited) < 2 * most_levels else "… " + inherited[4:]
        for place, siblings in enumerate(reversed(beneath)):
            waiting.append(
                (
                    siblings,
                    inherited + ("├ " if place else "└ "),
                    inherited + ("│ " if place else "  "),
                )
            )


def _grouped(siblings: list[Row], shapes: dict[Row, int]) -> Iterator[list[Row]]:
    """Yields siblings one by one, except that the rest of a long, alike run come together."""
    for _, run in groupby(siblings, shapes.get):
        alike = list(run)
        shown = _SHOWN if len(alike) >= _SHOWN + _SHORTEST_FOLD else len(alike)
        yield from ([row] for row in alike[:shown])
        if alike[shown:]:
            yield alike[shown:]
