"""What a format provides, and the loop that gives it records and their times."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from runspan._core import lines
from runspan._core.events import Raw, Stopped
from runspan._core.lines import FormatError, Line, Record
from runspan._record.coding_agents.agent import Agent
from runspan._record.coding_agents.records import time_of, word
from runspan._record.coding_agents.session import Session
from runspan._record.coding_agents.steps import Moment, Source, Step

WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, RecursionError)

_TICK_NS = 1000  # keeps records that have no time in their order


class RecordError(Exception):
    """A record that its reader cannot use, for a cause that it can name."""

    def __init__(self, cause: str, *, is_partly_read: bool) -> None:
        super().__init__(cause)
        self.is_partly_read = is_partly_read


class Parser(ABC):
    """Reads the records of one format, in order, and produces events."""

    name: ClassVar[str]
    timed: ClassVar[bool] = True  # whether its records' own times beat their arrival

    def __init__(self, source: Source, start: Moment) -> None:
        self.source = source
        self.now = start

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
        """Reads one record, and returns False if its type is unknown."""

    @abstractmethod
    def finish(self, exit_code: int | None = None) -> None:
        """Ends what is open. `exit_code` is that of the process that printed the records."""

    @property
    @abstractmethod
    def root(self) -> Step | None:
        """The open scope that notes about the input go on."""

    def time(self, record: Record, field: str = "timestamp") -> Moment:
        """The time that a part of a record states, or else a guess."""
        ns = time_of(record, field)
        return Moment(ns) if ns else self.now.as_estimate

    def take(self, line: Line, arrived: int | None = None) -> bool:
        """Reads a line. Returns False if it is a record of an unknown type."""
        record, report = line.record, self.source.report
        if record is None:
            report._cannot_read(line)
            self._note_raw(line)
            return True
        before = self.now
        ns = (time_of(record) or arrived) if self.timed else (arrived or time_of(record))
        self.now = Moment(ns) if ns else Moment(before.ns + _TICK_NS, estimated=True)
        try:
            known = self.read(record, self.now)
        except FormatError:
            raise
        except RecordError as error:
            report._cannot_read(line, str(error))
            report.records += error.is_partly_read
            return True
        except WRONG_SHAPE:
            report._cannot_read(line, f"it is not in the shape of {self.name}")
            return True
        report.records += known
        if not known:
            self.now = before
        return known

    def skip(self, line: Line) -> None:
        """Counts a record of an unknown type, and notes it on the run."""
        self.source.report._skip((line.record or {}).get("type", "no type"))
        self._note_raw(line)

    def _note_raw(self, line: Line) -> None:
        if (root := self.root) is not None:
            size = line.oversized or len(line.text.encode(errors="replace"))
            root.note(Raw(bytes=size, truncated=bool(line.oversized), preview=line.text), self.now)
            if line.oversized:
                root.note(Stopped(reason="oversized_event"), self.now)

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


class StreamParser(Parser):
    """A format in which one agent prints its one run."""

    agent: Agent | None = None

    @property
    def root(self) -> Step | None:
        return self.agent.step if self.agent else None

    def finish(self, exit_code: int | None = None) -> None:
        agent, self.agent = self.agent, None
        if agent is not None:
            agent.exited(exit_code)
            agent.end()


class SessionParser(Parser):
    """A format in which an agent saves a whole session."""

    agent_name: ClassVar[str]
    session: Session | None = None

    @property
    def root(self) -> Step | None:
        return self.session.step if self.session else None

    def enter(self, session_id: Any, at: Moment, *, key: Any = None) -> Session:
        """The session of this id. With none, the one that is open."""
        if self.session is None or word(session_id) not in (None, self.session.id):
            self.finish()
            self.session = Session(self.source, self.agent_name, session_id, at, key=key)
        return self.session

    def finish(self, exit_code: int | None = None) -> None:
        session, self.session = self.session, None
        if session is not None:
            session.end()
