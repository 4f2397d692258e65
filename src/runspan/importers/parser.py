"""What a format provides, and the loop that gives it records and their times."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

from runspan import lines
from runspan.events import Raw, Stopped
from runspan.importers.records import time_of
from runspan.importers.steps import Moment, Source, Step
from runspan.lines import FormatError, Line, Record

_TICK_NS = 1000  # keeps records that have no time in their order


class Parser(ABC):
    """Reads the records of one format, in order, and produces events."""

    name: ClassVar[str]
    timed: ClassVar[bool] = True  # whether its records' own times beat their arrival

    def __init__(self, source: Source, start: Moment) -> None:
        self.source = source
        self.now = start
        self.root: Step | None = None  # the open scope that notes about the input go on

    @staticmethod
    @abstractmethod
    def recognises(record: Record) -> bool:
        """Whether only this format has such a record."""

    @staticmethod
    def is_sub_agent(record: Record) -> bool:
        """Whether a file that opens with this record belongs under another file's tool call."""
        return False

    @abstractmethod
    def read(self, record: Record, at: Moment) -> bool:
        """Returns False for a record of an unknown type."""

    @abstractmethod
    def finish(self, exit_code: int | None = None) -> None:
        """Ends what is open. `exit_code` is that of the process that printed the records."""

    def take(self, line: Line, arrived: int | None = None) -> bool:
        """Reads a line. Returns False if it is a record of an unknown type."""
        record, report = line.record, self.source.report
        if record is None:
            report._cannot_read(line)
            self._note_raw(line)
            return True
        before = self.now
        ns = (time_of(record) or arrived) if self.timed else (arrived or time_of(record))
        self.now = Moment(ns) if ns else Moment(before.ns + _TICK_NS, True)
        try:
            known = self.read(record, self.now)
        except FormatError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            report._cannot_read(line)  # a known type, in a shape that it never had
            return True
        report.records += known
        if not known:
            self.now = before
        return known

    def skip(self, line: Line) -> None:
        self.source.report._skip((line.record or {}).get("type", "no type"))
        self._note_raw(line)

    def _note_raw(self, line: Line) -> None:
        if self.root is not None:
            size = line.oversized or len(line.text.encode(errors="replace"))
            self.root.note(Raw(size, bool(line.oversized), line.text), self.now)
            if line.oversized:
                self.root.note(Stopped("oversized_event"), self.now)

    def follow(self, path: Path) -> None:
        """Reads a sub-agent's file to its end, unless this import has it already."""
        files = self.source.batch.files
        if path.resolve() in files:
            return
        files.add(path.resolve())
        try:
            with path.open("rb") as file:
                for line in lines.read(file):
                    if not self.take(line):
                        self.skip(line)
        except OSError:
            self.source.report._skip("sub-agent file that cannot be opened")
        self.finish()
