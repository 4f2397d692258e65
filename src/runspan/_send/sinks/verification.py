"""Checks an audit log's chain, offline."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from runspan._core import extras, lines
from runspan._core.lines import FormatError
from runspan._send.sinks import chain
from runspan._send.sinks.appending import StrPath
from runspan._send.sinks.envelopes import check_format

Bundle = Mapping[str, Any]


class Verification(msgspec.Struct, frozen=True):
    """The result of `verify`. It is true if the log is valid.

    `broken_at` is the `seq` that the first bad record should have had, and `reason` says what is
    wrong. A valid log has a `reason` only if its last line is torn. `final_hash` is the hash of the
    last sound record.
    """

    valid: bool
    records_checked: int
    broken_at: int | None = None
    reason: str | None = None
    final_hash: str | None = None

    def __bool__(self) -> bool:
        return self.valid


def verify(
    log: StrPath | Bundle | Iterable[Bundle],
    *,
    head: str | None = None,
    final_hash: str | None = None,
) -> Verification:
    """Verifies a file, a bundle, or bundles in order. Only a file that will not open raises.

    The chain must start at 0 on the zero hash, unless you give the `head` that it follows. Give
    a `final_hash` that was kept elsewhere to catch a tail that was cut off or rewritten.
    """
    extras.require("rfc8785", "audit")
    walk = _Walk(head)
    try:
        if isinstance(log, str | os.PathLike):
            items = walk.lines_of(log)
        else:
            items = iter([log] if isinstance(log, Mapping) else log)
        for item in items:
            walk.take(item)
        if not walk.started:
            raise FormatError("it holds no audit log")
        if final_hash is not None and final_hash.strip().lower() != walk.hash:
            raise FormatError("it does not end at the expected final hash")
    except FormatError as broken:
        return Verification(False, walk.checked, walk.seq, str(broken), walk.hash)
    return Verification(True, walk.checked, None, walk.remark, walk.hash)


class _Walk:
    """Follows the chain, and raises `FormatError` where it breaks."""

    def __init__(self, head: str | None) -> None:
        self.hash = head.strip().lower() if head else chain.ZERO_HASH
        self.seq = self.checked = 0
        self.started = False
        self.remark: str | None = None

    def lines_of(self, path: StrPath) -> Iterator[Any]:
        """Yields a file's records. Only its last line may be unreadable."""
        with open(path, "rb") as file:
            unreadable = None
            for line in lines.read(file):
                if unreadable:
                    raise FormatError(f"line {unreadable} is not a record")
                if line.record is None:
                    unreadable = line.number
                else:
                    yield line.record
        if unreadable:
            self.remark = f"line {unreadable}, the last, is torn and was left out"

    def take(self, item: Any) -> None:
        """Checks the next bundle, header or record."""
        if not isinstance(item, Mapping):
            raise FormatError("it is not an audit log")
        if "header" in item:
            self._bundle(item)
        elif not self.started:
            self._header(item)
        else:
            self._record(item)

    def _bundle(self, bundle: Bundle) -> None:
        header, records = bundle["header"], bundle.get("records")
        if not (isinstance(header, Mapping) and isinstance(records, list)):
            raise FormatError("the bundle lacks its header or its records")
        self._header(header)
        for record in records:
            self._record(record)
        if header.get("record_count") != len(records) or bundle.get("final_hash") != self.hash:
            raise FormatError("the bundle does not end where its count and final hash say")

    def _header(self, header: Bundle) -> None:
        check_format(header.get("format"), chain.FORMAT)
        for key, known in chain.SCHEME.items():
            if header.get(key) != known:
                raise FormatError(f"its {key} is not {known}")
        first = header.get("first_seq")
        if not self.started and self.hash != chain.ZERO_HASH and type(first) is int:
            self.seq = first
        if (first, header.get("chain_head")) != (self.seq, self.hash):
            missing = "a segment before it is missing" if self.started else "its head is missing"
            raise FormatError(f"it does not start at the expected record and hash: {missing}")
        self.started = True

    def _record(self, record: Any) -> None:
        found = record.get("seq") if isinstance(record, dict) else None
        if found != self.seq:
            raise FormatError(f"record {found!r:.20} stands there: one was removed, added or moved")
        if record.get("prev_hash") != self.hash:
            raise FormatError("it does not follow from the record before it")
        try:
            intact = record.get("hash") == chain.hash_of(record)
        except (ValueError, RecursionError):
            intact = False
        if not intact:
            raise FormatError("it does not match its hash: it was edited")
        self.seq, self.hash = chain.after(record)
        self.checked += 1
