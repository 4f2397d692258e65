"""Remembers how values left the gate, since an agent resends its history on every turn."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any


class Memo:
    """Holds what one chat used, and what the chat before it did. An edited value is a new key."""

    def __init__(self) -> None:
        self._before: dict[Hashable, Any] = {}
        self._now: dict[Hashable, Any] = {}

    def next_chat(self) -> None:
        self._before, self._now = self._now, {}

    def get(self, key: Hashable) -> Any:
        found = self._before.get(key)
        if found is not None:
            self._now[key] = found
        return found

    def put(self, key: Hashable, value: Any) -> None:
        self._now[key] = value
