"""Remembers how messages left the gate, since an agent resends its history on every turn."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec

from runspan.privacy.copying import fields_of

_LARGE_BYTES = 2**18

# An object that a copy would leave closed has no fields, so this raises for it.
_spelled = msgspec.json.Encoder(enc_hook=lambda value: {**fields_of(value)}).encode  # type: ignore[dict-item]

T = TypeVar("T")


class Memo(Generic[T]):
    """Holds one chat's gated messages, by a hash of their values, so that an edit is a miss."""

    def __init__(self) -> None:
        self._before: dict[int, T] = {}
        self._now: dict[int, T] = {}
        self._large: set[int] = set()
        self._rules: object = None

    def next_chat(self, rules: object) -> None:
        self._before = self._now if rules == self._rules else {}
        self._now, self._rules = {}, rules

    def gated(self, message: Any, gate: Callable[[Any], T]) -> T:
        if id(message) in self._large:
            return gate(message)
        try:
            spelling = _spelled(message)
        except Exception:
            return gate(message)
        if len(spelling) > _LARGE_BYTES:  # The gate leaves most of it unread, which is quicker.
            self._large.add(id(message))
        key = hash(spelling)
        found = self._now[key] = self._before.get(key) or gate(message)
        return found
