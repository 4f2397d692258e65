"""Scopes as an importer holds them. Each is two events, with ids that follow from the input."""

from __future__ import annotations

from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

from runspan.events import Ended, Noted, Result, Started
from runspan.events.kinds import Start
from runspan.events.stream import Note
from runspan.importers.report import Report
from runspan.telemetry import Telemetry


class Moment(NamedTuple):
    ns: int
    estimated: bool = False

    @property
    def guessed(self) -> Moment:
        return Moment(self.ns, True)


@dataclass
class Batch:
    """What the files of one import share."""

    files: set[Path] = field(default_factory=set)  # those already read
    messages: set[int] = field(default_factory=set)  # hashes of the ids already seen
    unfinished: dict[str, str] = field(default_factory=dict)  # the runs of open replayed scopes
    last_heard: dict[str, int] = field(default_factory=dict)  # by run


@dataclass
class Source:
    """One input. Two with the same `salt` and records get the same ids."""

    telemetry: Telemetry
    parent: Any
    salt: str
    path: Path | None = None
    batch: Batch = field(default_factory=Batch)
    report: Report = field(default_factory=Report)
    runs: int = 0
    first_ids: tuple[str, str] | None = None  # the trace id and span id promised for the first run

    def start(self, payload: Start, at: Moment, key: object, **fields: Any) -> Step:
        """Starts a run."""
        self.runs += 1
        trace_id = digest(f"{self.salt}/{self.runs}/{key}", 16)
        run_id, span_id = trace_id[:16], digest(trace_id)
        if self.runs == 1 and self.first_ids:
            trace_id, span_id = self.first_ids
        fields |= {"trace_id": trace_id, "run_id": run_id}
        return Step(self, None, span_id, payload, at, fields)


def digest(text: str, size: int = 8) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=size).hexdigest()


class Step:
    """An open scope. `latest` is the last time at which anything in it ended."""

    __slots__ = ("_children", "id", "latest", "parent", "source", "start")

    def __init__(
        self,
        source: Source,
        parent: Step | None,
        span_id: str,
        payload: Start,
        at: Moment,
        fields: dict[str, Any],
    ) -> None:
        self.source, self.parent, self.id = source, parent, span_id
        self.start = self.latest = at
        self._children = 0
        above = parent.id if parent else None
        event = Started(
            span_id, payload, above, at.ns, estimated=at.estimated, span_id=span_id, **fields
        )
        origin = None if parent else source.parent
        source.telemetry.emit(event, parent=origin, source=source.report.format or "import")

    def child(self, payload: Start, at: Moment, **fields: Any) -> Step:
        self._children += 1
        return Step(self.source, self, digest(f"{self.id}/{self._children}"), payload, at, fields)

    def note(self, payload: Note, at: Moment) -> None:
        self.source.telemetry.emit(Noted(self.id, payload, at.ns))

    def reach(self, at: Moment) -> None:
        if at.ns > self.latest.ns:
            self.latest = at

    def end(self, at: Moment | None = None, **result: Any) -> None:
        at = at or self.latest
        if self.parent is not None:
            self.parent.reach(at)
        self.source.telemetry.emit(Ended(self.id, Result(**result), at.ns, at.estimated))
