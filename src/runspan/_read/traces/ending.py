"""Works out how a run ended, from the parts of it that a trace has.

A run may have several outermost spans side by side, as under a web request. It may have paused and
gone on, which starts a new part beneath the span that paused. Or it may not have ended yet.
"""

from __future__ import annotations

from collections.abc import Mapping
from operator import attrgetter

import msgspec

from runspan._read.traces.rows import TROUBLE, Row
from runspan._read.traces.saved import SavedSpan

UNFINISHED = "unfinished"
_WORST_FIRST = ("failed", "abandoned", "cancelled", "rejected", "paused")


class Ending(msgspec.Struct, kw_only=True):
    """How a run ended, and the parts of it that show that."""

    outcome: str
    decided_by: Row  # the part whose outcome is the run's
    last: Row  # the part that has the answer
    parts: list[Row]
    duration_ns: int  # without the time for which the run was paused


def ending_of(rows: list[Row], tops: list[Row], spans: Mapping[str, SavedSpan]) -> Ending:
    """Works out a run's outcome, its duration and the part that has its answer.

    `tops` are the outermost rows of GenAI work, in order of their start.
    """
    orphans = [top for top in tops if _awaits_its_parent(top, spans)]
    arrived = [top for top in tops if top not in orphans] or tops
    resumed = _resumed_parts(rows)
    parts = resumed[-1:] or arrived
    end_ns = max(part.end_ns for part in parts)
    # An orphan from before the end has only lost its parent. One from after is of a further part.
    is_unfinished = len(orphans) == len(tops) or any(top.start_ns > end_ns for top in orphans)
    is_unfinished |= any(not spans[part.span_id].has_ended for part in parts)
    unrecovered = [part for part in parts if not _was_recovered(part, parts)]
    worst = (part for outcome in _WORST_FIRST for part in unrecovered if part.outcome == outcome)
    speakers = [part for part in parts if part.kind in ("workflow", "dispatch", "chat")]
    last = max(reversed(speakers or parts), key=attrgetter("end_ns"))
    decided_by = next(worst, last if last in unrecovered else unrecovered[-1])
    first_part_ns = max(top.end_ns for top in arrived) - arrived[0].start_ns
    return Ending(
        outcome=UNFINISHED if is_unfinished else decided_by.outcome,
        decided_by=decided_by,
        last=last,
        parts=[*arrived, *resumed],
        duration_ns=first_part_ns + sum(part.duration_ns for part in resumed),
    )


def _awaits_its_parent(top: Row, spans: Mapping[str, SavedSpan]) -> bool:
    """Whether an outermost span is only a step of a run whose own span has not arrived."""
    if not top.foreign:
        return top.run_id is None and top.parent_span_id is not None
    is_step = top.is_model_call or top.is_tool_call
    is_orphan = top.parent_span_id is not None and top.parent_span_id not in spans
    return is_step and is_orphan and not spans[top.span_id].has_remote_parent


def _resumed_parts(rows: list[Row]) -> list[Row]:
    """The tops of the parts that began beneath a paused span after it had ended, oldest first."""
    found, above = list[Row](), list[Row]()
    for row in rows:
        del above[row.depth :]
        if row.run_id is not None:
            outer = next((each for each in reversed(above) if each.run_id is not None), None)
            in_outer = above[above.index(outer) :] if outer else above
            if any(each.outcome == "paused" and each.end_ns <= row.start_ns for each in in_outer):
                found.append(row)
        above.append(row)
    return sorted(found, key=attrgetter("start_ns"))


def _was_recovered(part: Row, parts: list[Row]) -> bool:
    """Whether a later part tried the same again, or a model went on after a call had failed."""
    return part.outcome != "done" and any(
        later.outcome == "done"
        and later.start_ns >= part.end_ns
        and later is not part
        and (later.name == part.name or (later.kind == "chat" and part.agent is None))
        for later in parts
    )


def causes(rows: list[Row]) -> dict[Row, Row]:
    """For each failed row, the row where its failure began, which may be itself.

    A row took its failure from its last failed child, unless other work began after that child.
    """
    found: dict[Row, Row] = {}
    children: dict[int, list[Row]] = {}
    for row in reversed(rows):
        beneath = children.pop(row.depth + 1, [])
        if row.outcome in TROUBLE:
            failed = [child for child in beneath if child.outcome == row.outcome]
            last = max(failed, key=attrgetter("end_ns"), default=None)
            if last is None or _went_on_after(last, row, beneath):
                found[row] = row
            else:
                found[row] = found[last]
        is_passed_through = row.kind is None and row not in found
        children.setdefault(row.depth, []).extend(beneath if is_passed_through else [row])
    return found


def _went_on_after(failed: Row, parent: Row, siblings: list[Row]) -> bool:
    """Whether the parent began more work after this child failed, and so survived it."""
    if parent.error_type == failed.error_type:
        return False
    return any(each.is_work and each.start_ns > failed.end_ns for each in siblings)
