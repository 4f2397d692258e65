"""Holds the parts of many traces in a temporary file, until each trace is whole."""

from __future__ import annotations

import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

import msgspec

from runspan.traces.rows import Row
from runspan.traces.saved import SavedSpan

T = TypeVar("T", bound=Row | SavedSpan)

_encode = msgspec.json.Encoder(enc_hook=dict).encode
_LATEST_NS = 2**63 - 1


class Pack(NamedTuple):
    """Some rows or spans of one trace. `start_ns` is when the first GenAI work in them began."""

    trace_id: str
    start_ns: int
    data: bytes


def packed(items: Iterable[T], is_work: Callable[[T], object]) -> list[Pack]:
    by_trace: dict[str, list[T]] = {}
    for item in items:
        by_trace.setdefault(item.trace_id, []).append(item)
    return [
        Pack(
            trace_id=trace_id,
            start_ns=min([_LATEST_NS, *(item.start_ns for item in some if is_work(item))]),
            data=zlib.compress(_encode(some), level=1),
        )
        for trace_id, some in by_trace.items()
    ]


class Store(Generic[T]):
    """SQLite gives the file no name, and so it is gone when the store is."""

    def __init__(self, item: type[T]) -> None:
        self._decode: Callable[[bytes], list[T]] = msgspec.json.Decoder(list[item]).decode  # type: ignore[valid-type]
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE packs (trace_id, start_ns, data);"
            "CREATE INDEX of_traces ON packs (trace_id, start_ns)"
        )

    def add(self, packs: Iterable[Pack]) -> None:
        with _as_os_error():
            self._database.executemany("INSERT INTO packs VALUES (?, ?, ?)", packs)

    def traces(self) -> Iterator[list[T]]:
        """Each trace's items, with the oldest trace first."""
        ids = "SELECT trace_id FROM packs GROUP BY trace_id ORDER BY min(start_ns), min(rowid)"
        parts = "SELECT data FROM packs WHERE trace_id = ? ORDER BY rowid"
        with _as_os_error():
            for trace_id in self._database.execute(ids):
                found = self._database.execute(parts, trace_id)
                yield [item for (data,) in found for item in self._decode(zlib.decompress(data))]

    def __del__(self) -> None:
        self._database.close()


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(f"the temporary file for traces failed: {error}") from None
