"""Remembers how messages left the gate, since an agent resends its history on every turn."""

from __future__ import annotations

from hashlib import sha256
from typing import Any, Generic, TypeVar

from runspan._core.copying import TooLargeError
from runspan._core.privacy.snapshots import Snapshot, plain_bytes

T = TypeVar("T")

SHARED_BYTES = 8 * 2**20
_ENTRY_BYTES = 400


def digest_of(value: Any) -> bytes | None:
    """A digest of a value that is made of built-in types alone. It does not show the value."""
    plain = plain_bytes(value)
    return None if plain is None else sha256(plain).digest()


class SharedMemo:
    """A cache of redacted values for one policy, shared by all runs and bounded in bytes.

    The keys are digests, so it holds nothing unredacted. It has two generations, and drops the
    older one when the newer has used half of `SHARED_BYTES`.
    """

    def __init__(self) -> None:
        self._older: dict[object, tuple[Any, int]] = {}
        self._newer: dict[object, tuple[Any, int]] = {}
        self._bytes = 0

    def get(self, key: object) -> Any:
        if (entry := self._newer.get(key)) is None and (entry := self._older.get(key)):
            self.put(key, *entry)
        return entry and entry[0]

    def put(self, key: object, result: Any, size: int = 0) -> None:
        if size > SHARED_BYTES // 8:
            return
        self._bytes += size + _ENTRY_BYTES
        if self._bytes > SHARED_BYTES // 2:
            self._older, self._newer, self._bytes = self._newer, {}, size + _ENTRY_BYTES
        self._newer[key] = result, size


class Memo(Generic[T]):
    """A cache of what one agent's last two chats used, for values that are not plain data.

    The keys come from `fingerprint`.
    """

    def __init__(self) -> None:
        self._before: dict[int, T] = {}
        self._now: dict[int, T] = {}
        self._snapshots_before: dict[int, Snapshot] = {}  # by the id of the value, which they hold
        self._snapshots_now: dict[int, Snapshot] = {}

    def next_chat(self) -> None:
        """Starts a new chat, and forgets whatever the chat that just ended did not use."""
        self._before, self._now = self._now, {}
        self._snapshots_before, self._snapshots_now = self._snapshots_now, {}

    def fingerprint(self, value: Any) -> int | None:
        """A hash of all that the value has stored, so that an edit in place shows as a difference.

        It is None for a value that is too large to read on every turn.
        """
        snapshot = self._snapshots_before.get(id(value))
        if snapshot is None and (plain := plain_bytes(value)) is not None:
            return hash(plain)
        try:
            if snapshot is None or not snapshot.is_current():
                snapshot = Snapshot(value)
        except TooLargeError:
            return None
        self._snapshots_now[id(value)] = snapshot
        return snapshot.hash

    def get(self, key: int | None) -> T | None:
        if key is None or key not in self._before:
            return None
        found = self._now[key] = self._before[key]
        return found

    def put(self, key: int | None, result: T) -> None:
        if key is not None:
            self._now[key] = result
