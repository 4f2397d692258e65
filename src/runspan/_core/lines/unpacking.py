"""Reads gzip, and refuses a decompression bomb."""

from __future__ import annotations

import gzip
import io
import zlib
from typing import Any

from runspan._core.lines.errors import BrokenFileError, FormatError

MAX_RATIO = 500  # Traces pack to about a hundredth at best, and one repeated byte to a thousandth.
_ALLOWANCE = 32 * 2**20  # So much may be unpacked at any ratio.
_CHUNK_BYTES = 2**20


class Unpacked(io.RawIOBase):
    """The decompressed bytes of a gzip file.

    It decompresses ahead of the reader, so that a bomb is refused before the slow parsing starts.
    """

    def __init__(self, packed: io.BufferedReader) -> None:
        self._packed = _CountingReader(packed)
        self._file = gzip.GzipFile(fileobj=self._packed)
        self._ahead = io.BytesIO()
        self._size = 0
        self._failure: str | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._ahead.readinto(buffer):
            return size
        self._unpack()
        if not (size := self._ahead.readinto(buffer)) and self._failure:
            raise BrokenFileError(self._failure)
        return size

    def _unpack(self) -> None:
        """Refills the buffer with one chunk, or with more while the ratio is over the limit."""
        self._ahead = io.BytesIO()
        try:
            while not self._failure and (chunk := self._file.read1(_CHUNK_BYTES)):
                self._size += self._ahead.write(chunk)
                if self._size <= MAX_RATIO * self._packed.size:
                    break
                if self._size > _ALLOWANCE:
                    raise FormatError(f"it unpacks to over {MAX_RATIO} times its size")
        except EOFError:
            self._failure = "the gzip file is cut off"
        except (gzip.BadGzipFile, zlib.error) as error:
            self._failure = f"the gzip file is damaged ({error})"
        self._ahead.seek(0)


class _CountingReader(io.RawIOBase):
    """A file that counts the bytes read from it, and gives them in small pieces."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self.size = 0

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(memoryview(buffer)[:1024])
        self.size += size
        return size
