"""Finds the spans of one call that two tracers made side by side, so that it counts once."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from operator import attrgetter

from runspan._core.conventions import foreign
from runspan._core.events import Usage
from runspan._core.events.same_call import ObservedCall, counts_of
from runspan._core.events.usage import has_tokens, sum_of
from runspan._read.traces.rows import Row

# The second span keeps a count of 0, so that its tracer's totals above it are not believed.
COUNTED_ELSEWHERE = Usage(input=0, output=0)


def mark(trace: list[Row]) -> None:
    """Marks each such span of another tracer's as a repeat. `trace` is in tree order."""
    calls = _innermost_calls(trace)
    seen: dict[object, list[tuple[ObservedCall, set[str | None]]]] = defaultdict(list)
    replies = set[object]()
    for row in sorted(calls, key=attrgetter("foreign")):
        call = ObservedCall(row.tool or counts_of(row.usage), row.start_ns, row.end_ns)
        reply = row.response_id and call.what and (row.response_id, call.what)
        alike = seen[call.what] if row.foreign else ()
        tracers = next((t for s, t in alike if row.tracer not in t and s.is_same_call(call)), None)
        if tracers is not None:
            tracers.add(row.tracer)
        if tracers is not None or (row.foreign and reply and reply in replies):
            row.repeats = True
            row.usage = row.usage and COUNTED_ELSEWHERE
        else:
            seen[call.what].append((call, {row.tracer}))
            replies.add(reply)
    _drop_agents_totals(trace, [row for row in calls if row.is_model_call])


def _innermost_calls(trace: list[Row]) -> list[Row]:
    """The tool calls, and the model calls that have no other directly beneath them."""
    holders, above = set[Row](), list[Row]()
    for row in trace:
        del above[row.depth :]
        outer = next((each for each in reversed(above) if each.is_work), None)
        if outer and outer.is_model_call and row.is_model_call and has_tokens(row.usage):
            holders.add(outer)
        above.append(row)
    return [row for row in trace if (row.is_model_call or row.is_tool_call) and row not in holders]


def _drop_agents_totals(trace: list[Row], calls: list[Row]) -> None:
    """Drops an agent's total if it runs on from earlier runs, or sums up calls made meanwhile."""
    calls = sorted(calls, key=attrgetter("start_ns"))
    starts = [call.start_ns for call in calls]
    for row in trace:
        if not (row.foreign and row.agent and row.usage and has_tokens(row.usage)):
            continue
        meanwhile = calls[bisect_left(starts, row.start_ns) : bisect_left(starts, row.end_ns + 1)]
        theirs = sum_of(call.usage for call in meanwhile) or Usage()
        if foreign.has_running_totals(row.tracer or ""):
            row.usage, row.usage_complete = None, bool(meanwhile)
        elif meanwhile and (theirs.input or 0) >= (row.usage.input or 0):
            row.usage = None
