"""The files that commands write. One replaces only an earlier output, and only once it is whole.

A command ends its output with a tab before the last line break. JSON and HTML ignore that,
and it tells a later command that it may replace the file with one of the same kind.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import click

from runspan._core.randomness import random_hex
from runspan._send.sinks.appending import AppendFile, StrPath
from runspan.cli import messages

Kind = Literal["spans", "trace", "rows", "page"]

_ENDING = b"\t\n"
_OPENINGS: dict[Kind, bytes] = {
    "spans": rb'\{"resourceSpans"',
    "trace": rb'\{"version":\d+,"seq"',
    "rows": rb'\{"version":\d+,"trace_id"',
    "page": rb"<!doctype html>",
}


def is_same(one: StrPath, other: StrPath) -> bool:
    """Whether two paths are one file, also through a hard link or standard input."""
    with suppress(OSError, ValueError):
        return os.path.samestat(_stat(one), _stat(other))
    return _real(one) == _real(other)


def _stat(path: StrPath) -> os.stat_result:
    return os.fstat(sys.stdin.fileno()) if str(path) == "-" else _real(path).stat()


def _real(path: StrPath) -> Path:
    return Path(path).expanduser().resolve()


def _is_stream(path: StrPath) -> bool:
    is_device = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return str(path) == "-" or is_device or (_real(path).exists() and not _real(path).is_file())


def refuse_inputs(output: StrPath, inputs: Iterable[StrPath]) -> None:
    """Ends the command if the output is also one of its inputs."""
    if not _is_stream(output) and any(is_same(output, path) for path in inputs):
        raise click.UsageError(f"{Path(output).name} is both an input and an output")


def refuse_to_destroy(output: StrPath, kind: Kind, inputs: Iterable[StrPath]) -> None:
    """Ends the command if writing `output` would cost the user a file."""
    refuse_inputs(output, inputs)
    if _is_stream(output) or not _real(output).exists():
        return
    with messages.reading(output), _real(output).open("rb") as file:
        opening = file.read(64)
        file.seek(max(file.seek(0, os.SEEK_END) - len(_ENDING), 0))
        if not opening or (file.read() == _ENDING and re.match(_OPENINGS[kind], opening)):
            return
    raise click.UsageError(
        f"{click.format_filename(output)!r} exists, and is not an earlier output of this kind; "
        "name another file, or remove that one"
    )


class Replacement(AppendFile):
    """A new file beside `path`, which takes its place at `finish`.

    A `live` one takes it at its first line, so that a run which is killed keeps what it did.
    """

    def __init__(self, path: StrPath, *, live: bool = False) -> None:
        self._target, self._live = _real(path), live
        draft = self._target.with_name(f".runspan-{random_hex(6)}.partial")
        try:
            super().__init__(draft)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        self.name = os.fspath(path)

    def append(self, lines: bytes) -> None:
        if self._live:
            super().append(lines.removesuffix(b"\n") + _ENDING)
            self._move_into_place()
        else:
            super().append(lines)

    def finish(self, *, is_whole: bool) -> None:
        """Moves the file into place. An incomplete one never replaces an earlier output."""
        self.close()
        if self.path == self._target:
            return
        size = self.path.stat().st_size
        if not (is_whole or (size and not self._target.exists())):
            self.path.unlink()
            if self._target.exists():
                messages.say(f"{self._target.name} is left as it was: the new one is incomplete")
            return
        if size:
            with self.path.open("r+b") as file:
                file.seek(-1, os.SEEK_END)
                file.write(_ENDING)
        self._move_into_place()

    def _move_into_place(self) -> None:
        if self.path != self._target:
            self.path = self.path.replace(self._target)


def opened(path: StrPath, *, live: bool = False) -> AppendFile:
    if _is_stream(path):
        return AppendFile("/dev/stdout" if str(path) == "-" else path)
    return Replacement(path, live=live)


def finish(file: AppendFile, *, is_whole: bool) -> None:
    if isinstance(file, Replacement):
        file.finish(is_whole=is_whole)


@contextmanager
def replacing(path: StrPath) -> Iterator[AppendFile]:
    """A block that writes the whole of `path`. A failure to do so ends the command."""
    with messages.reading(path):
        file, is_whole = opened(path), False
        try:
            yield file
            is_whole = True
        finally:
            finish(file, is_whole=is_whole)
