"""Figures as people read them in a terminal."""

from __future__ import annotations

import math

from runspan._read.traces.rows import LEAST_ESTIMATE_NS


def duration(ns: float, *, estimated: bool = False) -> str:
    """A duration such as "1.5s". An estimate starts with "~"."""
    seconds, mark = ns / 1e9, "~" if estimated else ""
    if estimated and ns < LEAST_ESTIMATE_NS:
        return "~"
    if seconds < 1:
        decimals = 1 if seconds < 0.01 else 0
        return f"{mark}{seconds * 1000:.{decimals}f}ms"
    for limit, size, unit in ((120, 1, "s"), (7200, 60, "m"), (172_800, 3600, "h")):
        if seconds < limit:
            return f"{mark}{seconds / size:.1f}{unit}"
    return f"{mark}{seconds / 86_400:.0f}d"


def short(count: int) -> str:
    """A count such as "12.3k"."""
    for size, unit in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if count >= size * (10 if unit == "k" else 1):
            return f"{count / size:.1f}{unit}"
    return str(count)


def dollars(cost: float) -> str:
    """A cost with no sign. A small one keeps two digits, so that it never reads as 0."""
    if 0 < cost < 0.001:
        return f"{cost:.{1 - math.floor(math.log10(cost))}f}"
    return f"{cost:.2f}" if cost >= 1 else f"{cost:.4f}"
