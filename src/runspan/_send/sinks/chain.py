"""The audit log's format: records, each hashed over its canonical form and the hash before it."""

from __future__ import annotations

import hashlib
from datetime import datetime, timezone
from functools import cache
from typing import Any, NamedTuple

from runspan._core import extras
from runspan._core.lines import Record

FORMAT = "runspan.audit/1"
ZERO_HASH = "0" * 64
SCHEME = {"format": FORMAT, "hash_algorithm": "sha256", "canonicalization": "RFC 8785"}


class Head(NamedTuple):
    """Where the next record goes."""

    seq: int = 0
    hash: str = ZERO_HASH


@cache
def _rfc8785() -> Any:
    """The module for canonical JSON. It is cached, since a fork could inherit the import lock."""
    return extras.require("rfc8785", "audit")


def hash_of(record: Record) -> str:
    """A record's hash. It raises `ValueError` for a value that has no canonical form."""
    unhashed = {key: value for key, value in record.items() if key != "hash"}
    return hashlib.sha256(_rfc8785().dumps(unhashed)).hexdigest()


def link(head: Head, time_ns: int, kind: str, payload: Record, meta: Record) -> Record:
    """A new record that follows `head` in the chain."""
    seconds, nanoseconds = divmod(time_ns, 10**9)
    time = f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%dT%H:%M:%S}.{nanoseconds:09d}Z"
    record = {
        "seq": head.seq,
        "time": time,
        "kind": kind,
        "payload": _exact(payload),
        "meta": _exact(meta),
        "prev_hash": head.hash,
    }
    return record | {"hash": hash_of(record)}


def after(record: Record) -> Head:
    """The head of the chain once `record` is its last."""
    return Head(record["seq"] + 1, record["hash"])


def _exact(data: Any) -> Any:
    """The data with each integer that a double cannot hold as text, as RFC 8785 requires."""
    if isinstance(data, dict):
        return {key: _exact(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_exact(value) for value in data]
    return str(data) if isinstance(data, int) and abs(data) >= 2**53 else data
