"""Where an audit log keeps its records: in memory, or in a file that processes may share."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from runspan._core import forks, lines
from runspan._core.lines import FormatError, Record
from runspan._send.sinks import chain
from runspan._send.sinks.appending import AppendFile, StrPath
from runspan._send.sinks.chain import Head
from runspan._send.sinks.envelopes import check_format, to_json


class MemoryStore:
    """Keeps the records in a list."""

    def __init__(self) -> None:
        self._head = Head()
        self._records: list[bytes] = []

    @contextmanager
    def tail(self) -> Iterator[Head]:
        yield self._head

    def append(self, records: list[Record]) -> None:
        self._records += map(to_json, records)
        self._head = chain.after(records[-1])

    def since(self, seq: int, forget: bool) -> list[Record]:
        """The records that are held. With `forget`, they are then dropped."""
        records = [msgspec.json.decode(record) for record in self._records]
        if forget:
            self._records = []
        return records

    def close(self) -> None:
        """There is nothing to free, and the records are still wanted."""


class FileStore:
    """Keeps the records in a file: a header line, then one record per line."""

    def __init__(self, path: StrPath) -> None:
        self._file = AppendFile(path)
        self._head, self._size = Head(), -1
        self.after_fork()
        forks.watch(self)
        try:
            with self.tail():
                pass
        except FormatError as error:
            self.close()
            raise FormatError(f"{path} cannot be continued as an audit log: {error}") from None

    def after_fork(self) -> None:
        from filelock import FileLock  # It loads asyncio.

        self._lock = FileLock(f"{self._file.path.resolve()}.lock", mode=0o600)

    @contextmanager
    def tail(self) -> Iterator[Head]:
        """Locks the file and yields the chain's head, which another process may have moved."""
        with self._lock:
            if self._file.follow_path() or self._file.size() != self._size:
                self._resume()
                self._size = self._file.size()
            yield self._head

    def _resume(self) -> None:
        """Finds the head in the file. A torn last line is replaced by a "gap" record."""
        if not self._file.size():
            header = chain.SCHEME | {"chain_head": chain.ZERO_HASH, "first_seq": 0}
            self._file.append(to_json(header) + b"\n")
            self._head = Head()
            return
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            header = lines.parse(data[:1024].partition(b"\n")[0].decode(errors="replace")) or {}
            check_format(header.get("format"), chain.FORMAT)
            start, last = _last_line(data, len(data))
            torn_at = start if last is None else None
            if torn_at is not None:
                start, last = _last_line(data, torn_at)
        if start and not (last and type(last.get("seq")) is int and type(last.get("hash")) is str):
            raise FormatError("its last record is damaged")
        self._head = chain.after(last) if start and last else Head()
        if torn_at is not None:
            gap = {"count": 1, "torn_bytes": self._file.size() - torn_at}
            time_ns = os.fstat(self._file.fileno()).st_mtime_ns
            self._file.cut(torn_at)
            self.append([chain.link(self._head, time_ns, "gap", gap, {})])

    def append(self, records: list[Record]) -> None:
        self._file.append(b"".join(to_json(record) + b"\n" for record in records))
        self._head, self._size = chain.after(records[-1]), self._file.size()

    def since(self, seq: int, forget: bool) -> list[Record]:
        with open(self._file.path, "rb") as file:
            records = (line.record for line in lines.read(file) if line.record)
            return [record for record in records if record.get("seq", -1) >= seq]

    def close(self) -> None:
        self._file.close()


def _last_line(data: mmap.mmap, end: int) -> tuple[int, Record | None]:
    """Where the last line before `end` starts, and its record, or None if it is unreadable."""
    while end and data[end - 1 : end].isspace():
        end -= 1
    start = data.rfind(b"\n", 0, end) + 1
    return start, lines.parse(data[start:end].decode(errors="replace"))
