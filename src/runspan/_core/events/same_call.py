"""Recognises two spans that different tracers made of the same call, side by side."""

from __future__ import annotations

from typing import NamedTuple

from runspan._core.events.usage import Usage


class ObservedCall(NamedTuple):
    """One tracer's record of a call. `what` is the call's token counts, or a tool's name."""

    what: object
    start_ns: int
    end_ns: int

    def is_same_call(self, other: ObservedCall) -> bool:
        """Whether both records overlap in time and agree on `what`.

        Two different calls may have the same counts by chance, but hardly at the same time too.
        """
        overlaps = self.start_ns < other.end_ns and other.start_ns < self.end_ns
        return overlaps and self.what is not None and self.what == other.what


def counts_of(usage: Usage | None) -> object:
    """The token counts that identify a model call, or None if it has no input count."""
    return (usage.input, usage.output) if usage is not None and usage.input else None
