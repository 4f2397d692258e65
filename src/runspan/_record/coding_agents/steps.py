"""Scopes as a reader holds them, with ids that follow from the input."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace

from runspan._core.events import Retry
from runspan._core.events.kinds import Start
from runspan._core.events.stream import Note
from runspan._core.wire.replies import error_code
from runspan._record.coding_agents.report import Report


class Moment(msgspec.Struct, frozen=True, order=True, gc=False):
    """A time in nanoseconds since 1970, and whether it is only an estimate."""

    ns: int
    estimated: bool = False

    @property
    def as_estimate(self) -> Moment:
        """The same time, marked as an estimate."""
        return Moment(self.ns, estimated=True)


class Recorder(Protocol):
    """Where steps go. It may keep what it likes in a step's `handle`."""

    def start(self, step: Step) -> None: ...
    def note(self, step: Step, payload: Note, at: Moment) -> None: ...
    def end(self, step: Step, at: Moment, result: dict[str, Any]) -> None: ...


class Recent:
    """Remembers at least the last `size` keys, so that memory stays flat."""

    def __init__(self, size: int = 4096) -> None:
        self._size = size
        self._newer: set[int] = set()
        self._older: set[int] = set()

    def is_new(self, key: Hashable) -> bool:
        if (number := hash(key)) in self._newer or number in self._older:
            return False
        if len(self._newer) >= self._size:
            self._older, self._newer = self._newer, set()
        self._newer.add(number)
        return True


@dataclass
class Batch:
    """What the files of one import share."""

    files: set[Path] = field(default_factory=set)  # those already read
    records: Recent = field(default_factory=lambda: Recent(100_000))
    listings: dict[Path, Any] = field(default_factory=dict)  # what is known of a folder


@dataclass(kw_only=True)
class Source:
    """One input. Two with the same `salt` and records get the same ids."""

    recorder: Recorder
    salt: str = ""
    path: Path | None = None
    live: bool = False  # whether steps are told as they start, since nothing will correct them
    batch: Batch = field(default_factory=Batch)
    report: Report = field(default_factory=Report)
    first_ids: tuple[str, str] | None = None  # the trace id and span id promised for the first run
    runs: int = 0

    def start(self, payload: Start, at: Moment, key: object, **options: Any) -> Step:
        """Starts a run, whose ids follow from the input and from `key`."""
        self.runs += 1
        trace_id = digest(f"{self.salt}/{self.runs}/{key}", 16)
        run_id, span_id = trace_id[:16], digest(trace_id)
        if self.runs == 1 and self.first_ids:
            trace_id, span_id = self.first_ids
        root = Step(
            source=self,
            parent=None,
            id=span_id,
            payload=payload,
            options=options,
            start=at,
            latest=at,
            trace_id=trace_id,
            run_id=run_id,
        )
        return root.begin()


def digest(text: str, size: int = 8) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=size).hexdigest()


class Step(msgspec.Struct, eq=False, kw_only=True):
    """An open scope. Until it has `begun`, its start can still be corrected.

    `latest` is the last time at which anything in it ended.
    """

    source: Source
    parent: Step | None
    id: str
    payload: Start
    options: dict[str, Any]
    start: Moment
    latest: Moment
    trace_id: str
    run_id: str | None = None  # only on a root
    transfer_to: str | None = None  # the sub-agent that a tool call has started
    begun: bool = False
    children: int = 0
    handle: Any = None

    def child(self, payload: Start, at: Moment, **options: Any) -> Step:
        """A step beneath this one. It begins when something happens in it, or when it ends."""
        self.begin().children += 1
        return Step(
            source=self.source,
            parent=self,
            id=digest(f"{self.id}/{self.children}"),
            payload=payload,
            options=options,
            start=at,
            latest=at,
            trace_id=self.trace_id,
        )

    def begin(self) -> Step:
        """Tells the recorder that the step has started, once."""
        if not self.begun:
            self.begun = True
            self.source.recorder.start(self)
        return self

    def move_start(self, at: Moment) -> None:
        """Corrects the start to a later time, if the step has not begun yet."""
        if not self.begun and at.ns >= self.start.ns:
            self.start = self.latest = at

    def note(self, payload: Note, at: Moment) -> None:
        if type(payload) is Retry and payload.error_type:
            payload = replace(payload, error_type=error_code(payload.error_type))
        self.source.recorder.note(self.begin(), payload, at)

    def extend_to(self, at: Moment) -> None:
        """Makes the step last at least until `at`."""
        if at.ns > self.latest.ns:
            self.latest = at

    def end(self, at: Moment | None = None, **result: Any) -> None:
        at = at or self.latest
        if self.parent is not None:
            self.parent.extend_to(at)
        if result.get("error_type"):
            result["error_type"] = error_code(result["error_type"])
        self.source.recorder.end(self.begin(), at, result)
