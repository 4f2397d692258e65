"""Holds the rows of many files, packed, until each trace is whole."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from runspan.traces.rows import Row

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Row]).decode
_SHARED_TEXTS = ("name", "outcome", "kind", "tool", "model", "provider", "parent_span_id")
_KNOWN_AT_THE_START = ("labels", "model", "provider", "run_id")


class Pack(NamedTuple):
    """Some rows of one trace."""

    trace_id: str
    start_ns: int
    data: bytes


def packed(rows: Iterable[Row]) -> list[Pack]:
    by_trace: dict[str, list[Row]] = {}
    for row in rows:
        by_trace.setdefault(row.trace_id, []).append(row)
    return [
        Pack(
            trace_id=trace_id,
            start_ns=min(row.start_ns for row in some),
            data=zlib.compress(_encode(some), level=1),
        )
        for trace_id, some in by_trace.items()
    ]


def traces(packs: Iterable[Pack]) -> Iterator[list[Row]]:
    """Each trace, oldest first. What several files hold is counted in the first."""
    by_trace: dict[str, list[bytes]] = {}
    for pack in sorted(packs, key=lambda pack: pack.start_ns):
        by_trace.setdefault(pack.trace_id, []).append(pack.data)
    seen: set[int] = set()
    for trace_id, parts in by_trace.items():
        rows = _unpacked(trace_id, parts)
        known = [row for row in rows if row.record_id is not None]
        for row in known:
            if hash(row.record_id) in seen:
                row.repeats, row.usage = True, None
        if len(by_trace) > 1:
            seen.update(hash(row.record_id) for row in known)
        if not (known and all(row.repeats for row in known)):
            yield rows


def _unpacked(trace_id: str, parts: list[bytes]) -> list[Row]:
    by_id: dict[str, Row] = {}
    texts: dict[str | None, str | None] = {}  # One copy of each saves a third of the memory.
    for part in parts:
        for row in _decode(zlib.decompress(part)):
            row.trace_id = trace_id
            if len(parts) > 1:
                for field in _SHARED_TEXTS:
                    text = getattr(row, field)
                    setattr(row, field, texts.setdefault(text, text))
            if (twin := by_id.setdefault(row.span_id, row)) is not row:
                by_id[row.span_id] = _fuller(twin, row)
    return list(by_id.values())


def _fuller(first: Row, second: Row) -> Row:
    """A scope may start in one file of a rotation, and end in the next."""
    kept, other = (second, first) if first.outcome == "abandoned" else (first, second)
    for field in _KNOWN_AT_THE_START:
        setattr(kept, field, getattr(kept, field) or getattr(other, field))
    return kept
