"""Two tracers may each make a span of one call, with neither span beneath the other."""

from __future__ import annotations

from typing import NamedTuple

from runspan._core.events.usage import Usage


class Sighting(NamedTuple):
    """What one tracer saw of a call. `what` is its token counts, or a tool's name."""

    what: object
    start_ns: int
    end_ns: int

    def is_twin_of(self, other: Sighting) -> bool:
        """Two calls could have the same counts by chance, but hardly at the same time too."""
        overlaps = self.start_ns < other.end_ns and other.start_ns < self.end_ns
        return overlaps and self.what is not None and self.what == other.what


def counts_of(usage: Usage | None) -> object:
    return (usage.input, usage.output) if usage is not None and usage.input else None
