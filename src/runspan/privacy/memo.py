"""Remembers how messages left the gate, since an agent resends its history on every turn."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from runspan.privacy.copying import TooLargeError
from runspan.privacy.snapshots import Snapshot, plain_bytes

T = TypeVar("T")


class Memo(Generic[T]):
    """Holds what one chat used, and what the chat before it did, each by its `fingerprint`."""

    def __init__(self) -> None:
        self._before: dict[int, T] = {}
        self._now: dict[int, T] = {}
        self._snapshots_before: dict[int, Snapshot] = {}  # by the id of the value, which they hold
        self._snapshots_now: dict[int, Snapshot] = {}

    def next_chat(self) -> None:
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
