"""Imports saved files, alone or by the folder."""

from __future__ import annotations

import io
import os
import secrets
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn

from opentelemetry.trace import get_current_span

from runspan._core import lines
from runspan._core.lines import FormatError, Line
from runspan._core.lines.errors import BrokenFileError
from runspan._read.loading.formats import FORMATS, Reader, recognise
from runspan._read.loading.recorders import Receiver, ToTelemetry
from runspan._record.coding_agents.records import time_of
from runspan._record.coding_agents.report import Report
from runspan._record.coding_agents.steps import Batch, Source
from runspan._record.scopes.ref import Ref
from runspan._record.scopes.scope import Scope
from runspan._record.telemetry import Telemetry

KNOWN_FORMATS = f" ({', '.join(FORMATS)})"
STDIN = Path("-")

_PEEKED_LINES = 200
_LINES_PER_PAUSE = 128
_OTHER_JSON = "it is JSON of another kind"


def import_file(
    telemetry: Telemetry,
    path: str | os.PathLike[str],
    *,
    parent: Scope | Ref | str | None = None,
    format: str | None = None,
) -> Report:
    """Traces a saved stream or session with its sub-agents' files, or replays a trace file.

    Raises `OSError`, or `FormatError` if the file is empty, of no known format, or too new.
    """
    # Under a parent, the same file may be read twice into one trace.
    is_nested = parent is not None or get_current_span().get_span_context().is_valid
    salt = secrets.token_hex(16) if is_nested else ""
    importer = Importer(ToTelemetry(telemetry, parent), format=format, salt=salt)
    try:
        return importer.file(Path(path))
    finally:
        importer.finish()


class Importer:
    """Reads the inputs of one import into a `receiver`.

    `pause` is called now and then with the number of bytes read since its last call.
    """

    def __init__(
        self,
        receiver: Receiver,
        *,
        format: str | None = None,
        salt: str = "",
        pause: Callable[[int], object] | None = None,
    ) -> None:
        self.batch = Batch()
        self._receiver = receiver
        self._format = format
        self._salt = salt
        self._pause = pause

    def has_read(self, path: Path) -> bool:
        return path.resolve() in self.batch.files

    def file(self, path: Path) -> Report:
        with path.open("rb") as file:
            self.batch.files.add(path.resolve())
            return self.stream(file, path, os.fstat(file.fileno()).st_mtime_ns)

    def stream(
        self, file: io.BufferedReader, path: Path | None = None, start_ns: int = 0
    ) -> Report:
        """Reads one input to its end. `start_ns` is the time for records that have none."""
        source = Source(recorder=self._receiver, salt=self._salt, path=path, batch=self.batch)
        reader = Reader(source, self._format, start_ns if start_ns > 10**15 else time.time_ns())
        size = count = 0
        try:
            for count, line in enumerate(lines.read(file), 1):
                reader.take(line)
                size += line.oversized or len(line.text)
                if self._pause is not None and not count % _LINES_PER_PAUSE:
                    self._pause(size)
                    size = 0
        except BrokenFileError as error:
            if not source.report.records:
                raise
            source.report._cannot_read(Line(count + 1, None, ""), str(error))
        finally:
            reader.finish()
        if not count:
            raise FormatError("it is empty")
        if not source.report.records:
            raise _refusal(source.report.cause or f"line 1: {_OTHER_JSON}", self._format)
        return source.report

    def finish(self) -> None:
        self._receiver.finish()


class Peeked(NamedTuple):
    """What a file's first record shows, by which files are put in order."""

    is_sub_agent: bool = False
    first_ns: int = 0


def every_file_in(folder: Path) -> list[Path]:
    """The files at any depth, except Git's and the notes beside sub-agents' files."""

    def is_wanted(path: Path) -> bool:
        if "subagents" in path.parts and path.name.endswith((".meta.json", "journal.jsonl")):
            return False
        return ".git" not in path.relative_to(folder).parts and path.is_file()

    return list(filter(is_wanted, sorted(folder.rglob("*"))))


def listed(paths: Iterable[Path]) -> list[Path]:
    """The files that these paths name or hold, each once."""
    found = (each for path in paths for each in (every_file_in(path) if path.is_dir() else [path]))
    return list({path.resolve(): path for path in found}.values())


def files_in(folder: Path) -> list[Path]:
    """The files of a known format."""
    return [path for path in every_file_in(folder) if peek(path)]


def in_order(paths: Iterable[Path]) -> list[Path]:
    """Oldest first, and sub-agents' files last, since their parents will have read them."""
    return sorted(paths, key=lambda path: (path.is_file() and peek(path)) or Peeked())


def peek(path: Path) -> Peeked | None:
    """Reads the start of a file, and returns None if that is of no known format."""
    with suppress(OSError, FormatError), path.open("rb") as file:
        for line in islice(lines.read(file), _PEEKED_LINES):
            if line.record and (parser := recognise(line.record)):
                written = time_of(line.record) or line.record.get("time_ns")
                written = written if type(written) is int else 0
                return Peeked(is_sub_agent=parser.is_sub_agent(line.record), first_ns=written)
    return None


def refuse(path: Path) -> NoReturn:
    """Raises a `FormatError` that says why `peek` found nothing."""
    with path.open("rb") as file:
        first = next(lines.read(file), None)
    if first is None:
        raise FormatError("it is empty")
    cause = lines.why_unreadable(first) if first.record is None else _OTHER_JSON
    raise _refusal(f"line {first.number}: {cause}", None)


def _refusal(cause: str, format: str | None) -> FormatError:
    wanted = format or f"a known format{KNOWN_FORMATS}"
    return FormatError(f"{cause}; it has no record of {wanted}")
