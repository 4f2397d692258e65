"""A private file that grows by whole lines."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

StrPath = str | os.PathLike[str]


def private(path: str, flags: int) -> int:
    """An `opener` for files that only their owner may read."""
    return os.open(path, flags, 0o600)


def opened(target: StrPath | AppendFile) -> AppendFile:
    return target if isinstance(target, AppendFile) else AppendFile(target)


class AppendFile:
    """Opens at once, with its folders, so that a bad path fails at set-up."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).expanduser().absolute()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._open()

    def _open(self) -> None:
        mode = "a+b" if self.path.is_file() or not self.path.exists() else "ab"
        self._file = open(self.path, mode, buffering=0, opener=private)  # noqa: SIM115
        self._torn = False
        if self.size():
            self._file.seek(-1, os.SEEK_END)
            self._torn = self._file.read(1) != b"\n"

    def fileno(self) -> int:
        return self._file.fileno()

    def size(self) -> int:
        return os.fstat(self.fileno()).st_size

    def append(self, lines: bytes) -> None:
        """Writes all of `lines`, or raises and takes back the part that was written."""
        data = memoryview(b"\n" + lines if self._torn else lines)
        before, written = self.size(), 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError:
            with suppress(OSError):
                if self.size() == before + written:  # No other process has written since.
                    self._file.truncate(before)
                    written = 0
            self._torn = self._torn or written > 0
            raise
        self._torn = False

    def cut(self, size: int) -> None:
        self._file.truncate(size)
        self._torn = False

    def rotate(self) -> None:
        """Moves the file to `<path>.1` and starts an empty one."""
        self.close()
        try:
            with suppress(FileNotFoundError):
                os.replace(self.path, f"{self.path}.1")
        finally:
            self._open()

    def close(self) -> None:
        self._file.close()
