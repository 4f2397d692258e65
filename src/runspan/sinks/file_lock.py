"""Lets the writers of one file take turns, in this process or in others."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import BinaryIO

from runspan import forks

if sys.platform != "win32":
    import fcntl


class FileLock:
    """It uses `flock`, because a process loses a `lockf` whenever it closes that file anywhere.

    On Windows it does nothing.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        forks.watch(self)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    after_fork = close  # An inherited handle would share the parent's lock.

    def __enter__(self) -> None:
        if sys.platform != "win32":
            self._file = self._file or self._path.open("rb", buffering=0)
            fcntl.flock(self._file, fcntl.LOCK_EX)

    def __exit__(self, *exception: object) -> None:
        if self._file is not None:
            fcntl.flock(self._file, fcntl.LOCK_UN)
