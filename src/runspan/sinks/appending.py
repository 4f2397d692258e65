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
        self.name = os.fspath(path)  # as the user gave it
        self.path = Path(path).expanduser().absolute()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._open()

    def _open(self) -> None:
        mode = "a+b" if self.path.is_file() or not self.path.exists() else "ab"
        self._file = open(self.path, mode, buffering=0, opener=private)  # noqa: SIM115

    def follow_path(self) -> bool:
        """Begins the file anew if it has been removed or rotated, and says whether it has."""
        held = os.fstat(self.fileno())
        with suppress(FileNotFoundError):
            if not self._file.readable() or os.path.samestat(held, self.path.stat()):
                return False
        self.path.parent.mkdir(parents=True, exist_ok=True)
        moved = self._file
        self._open()
        moved.close()
        return True

    def _ends_torn(self, size: int) -> bool:
        """Another writer may have been killed in the middle of a line at any time."""
        if not (size and self._file.readable()):
            return False
        self._file.seek(size - 1)
        return bool(self._file.read(1) != b"\n")

    def fileno(self) -> int:
        return self._file.fileno()

    def size(self) -> int:
        return os.fstat(self.fileno()).st_size

    def append(self, lines: bytes) -> None:
        """Writes all of `lines`, or raises and takes back the part that was written."""
        self.follow_path()
        before, written = self.size(), 0
        data = memoryview(b"\n" + lines if self._ends_torn(before) else lines)
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError:
            with suppress(OSError):
                if self.size() == before + written:  # No other process has written since.
                    self._file.truncate(before)
            raise

    def cut(self, size: int) -> None:
        self._file.truncate(size)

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
