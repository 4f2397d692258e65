"""Imports saved files, alone or by the folder."""

from __future__ import annotations

import io
import os
import secrets
import time
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from opentelemetry.trace import get_current_span

from runspan import lines
from runspan.importers import replay
from runspan.importers.formats import FORMATS, Reader, recognise
from runspan.importers.records import time_of
from runspan.importers.report import Report
from runspan.importers.steps import Batch, Source
from runspan.lines import FormatError
from runspan.scopes.ref import Ref
from runspan.scopes.scope import Scope
from runspan.telemetry import Telemetry

_PEEKED_LINES = 200
_LINES_PER_PAUSE = 128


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
    importer = Importer(telemetry, parent, format)
    try:
        return importer.file(Path(path))
    finally:
        importer.finish()


class Importer:
    """Reads the inputs of one import. `pause` hears now and then how many bytes more are done."""

    def __init__(
        self,
        telemetry: Telemetry,
        parent: Any = None,
        format: str | None = None,
        pause: Callable[[int], object] | None = None,
    ) -> None:
        self._telemetry, self._parent, self._format, self._pause = telemetry, parent, format, pause
        self._batch = Batch()

    def has_read(self, path: Path) -> bool:
        return path.resolve() in self._batch.files

    def file(self, path: Path) -> Report:
        with path.open("rb") as file:
            self._batch.files.add(path.resolve())
            return self.stream(file, path, os.fstat(file.fileno()).st_mtime_ns)

    def stream(
        self, file: io.BufferedReader, path: Path | None = None, start_ns: int = 0
    ) -> Report:
        # Under a parent, the same file may be read twice into one trace.
        nested = self._parent is not None or get_current_span().get_span_context().is_valid
        salt = secrets.token_hex(16) if nested else ""
        source = Source(self._telemetry, self._parent, salt, path, self._batch)
        reader = Reader(source, self._format, start_ns if start_ns > 10**15 else time.time_ns())
        size = count = 0
        try:
            for count, line in enumerate(lines.read(file), 1):
                reader.take(line)
                size += line.oversized or len(line.text)
                if self._pause is not None and not count % _LINES_PER_PAUSE:
                    self._pause(size)
                    size = 0
        finally:
            reader.finish()
        if not count:
            raise FormatError("it is empty")
        if not source.report.records:
            wanted = self._format or f"a known format ({', '.join(FORMATS)})"
            too_long = ", only a line over the 16 MiB limit" if source.report.oversized else ""
            raise FormatError(f"it has no record of {wanted}{too_long}")
        return source.report

    def finish(self) -> None:
        replay.abandon(self._telemetry, self._batch)


def files_in(folder: Path) -> list[Path]:
    """The files of a known format, at any depth."""
    return [path for path in sorted(folder.rglob("*")) if path.is_file() and _peek(path)]


def in_order(paths: Iterable[Path]) -> list[Path]:
    """Oldest first, and sub-agents' files last, since their parents will have read them."""
    return sorted(paths, key=lambda path: (path.is_file() and _peek(path)) or (False, 0))


def _peek(path: Path) -> tuple[bool, int] | None:
    try:
        with path.open("rb") as file:
            for line in islice(lines.read(file), _PEEKED_LINES):
                if line.record and (parser := recognise(line.record)):
                    written = time_of(line.record) or line.record.get("time_ns")
                    return parser.is_sub_agent(line.record), written if type(written) is int else 0
    except (OSError, FormatError):
        pass
    return None
