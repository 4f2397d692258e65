"""Finds another tracer's spans of the calls that runspan has also traced, in a tree of its own."""

from __future__ import annotations

from collections import defaultdict

from runspan.events import Usage
from runspan.events.twins import Sighting, counts_of
from runspan.traces.rows import Row

# A twin keeps a count, so that the totals which its own tracer states above it are not believed.
COUNTED_BY_ITS_TWIN = Usage(input=0, output=0)


def mark(trace: list[Row]) -> None:
    """`trace` is in the order of its tree. Spans of one call that are nested are no twins."""
    nested = _nested_calls(trace)
    calls = [row for row in trace if (row.is_model_call or row.is_tool_call) and row not in nested]
    ours: dict[object, list[Sighting]] = defaultdict(list)
    for sighting in (_sighting(row) for row in calls if not row.foreign):
        ours[sighting.what].append(sighting)
    for row in (row for row in calls if row.foreign):
        sighting = _sighting(row)
        if any(map(sighting.is_twin_of, ours[sighting.what])):
            row.repeats = True
            row.usage = row.usage and COUNTED_BY_ITS_TWIN


def _sighting(row: Row) -> Sighting:
    return Sighting(row.tool or counts_of(row.usage), row.start_ns, row.end_ns)


def _nested_calls(trace: list[Row]) -> set[Row]:
    """Other tracers' model calls that are directly above or beneath one of ours."""
    nested, above = set[Row](), list[Row]()
    for row in trace:
        del above[row.depth :]
        outer = next((each for each in reversed(above) if each.is_work), None)
        if outer and outer.is_model_call and row.is_model_call and outer.foreign != row.foreign:
            nested.add(outer if outer.foreign else row)
        above.append(row)
    return nested
