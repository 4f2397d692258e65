"""A private file that grows by whole lines."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

StrPath = str | os.PathLike[str]

_PAUSE_IN_A_WRITE_S = 0.05


def private(path: str, flags: int) -> int:
    """An `opener` for files that only their owner may read."""
    return os.open(path, flags, 0o600)


def opened(target: StrPath | AppendFile) -> AppendFile:
    return target if isinstance(target, AppendFile) else AppendFile(target)


class AppendFile:
    """A file that is only appended to. It opens at once, so that a bad path fails at set-up."""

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

    def _ends_torn(self) -> bool:
        """Whether the file ends in half a line that no other writer is still finishing."""
        while self._is_mid_line(size := self.size()):
            time.sleep(_PAUSE_IN_A_WRITE_S)
            if self.size() == size:
                return True
        return False

    def _is_mid_line(self, size: int) -> bool:
        if not (size and self._file.readable()):
            return False
        self._file.seek(size - 1)
        return bool(self._file.read(1) != b"\n")

    def fileno(self) -> int:
        return self._file.fileno()

    def size(self) -> int:
        return os.fstat(self.fileno()).st_size

    def append(self, lines: bytes) -> None:
        """Writes all of `lines`, or raises after removing the part that was written."""
        self.follow_path()
        data = memoryview(b"\n" + lines if self._ends_torn() else lines)
        before, written = self.size(), 0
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
