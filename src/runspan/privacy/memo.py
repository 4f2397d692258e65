"""Remembers how messages left the gate, since an agent resends its history on every turn."""

from __future__ import annotations

import marshal
from collections.abc import Hashable, Sequence
from gc import get_referents
from operator import is_
from typing import Any

_MOST_BYTES = 2**18
_HOLDERS_PER_VALUE = 256
_LEAVES = frozenset({str, bytes, int, float, bool, type(None)})


class Snapshot:
    """Shows whether objects were edited in place, at any depth, and runs none of their code."""

    def __init__(self, values: Sequence[Any] = ()) -> None:
        self._holders: list[Any] = []
        self._held: list[Any] = []
        self._is_whole = True
        self.add(values)

    def add(self, values: Sequence[Any]) -> None:
        layer, room = values, _HOLDERS_PER_VALUE * len(values)
        while layer and (room := room - len(layer)) >= 0:
            self._holders += layer
            self._held += (held := get_referents(*layer))
            layer = [
                each
                for each in held
                if type(each) not in _LEAVES and not issubclass(type(each), type)
            ]
        self._is_whole &= not layer

    def is_unchanged(self) -> bool:
        now, then = get_referents(*self._holders), self._held
        return self._is_whole and len(now) == len(then) and all(map(is_, now, then))


class Memo:
    """Holds what one chat used, and what the chat before it did, each by its `key_of`."""

    def __init__(self) -> None:
        self._before: dict[Hashable, tuple[Any, Snapshot | None]] = {}
        self._now: dict[Hashable, tuple[Any, Snapshot | None]] = {}

    def next_chat(self) -> None:
        self._before, self._now = self._now, {}

    def get(self, key: Hashable) -> Any:
        found = self._before.get(key)
        if found is None or not (found[1] is None or found[1].is_unchanged()):
            return None
        self._now[key] = found
        return found[0]

    def put(self, key: Hashable, value: Any, result: Any) -> None:
        self._now[key] = result, Snapshot([value]) if type(key) is int else None


def key_of(value: Any) -> Hashable:
    """Plain data is known by its bytes, since a framework may rebuild it for each turn.

    Any other value is known by its identity. The bytes also show which parts are shared, so take
    the key before doing anything else with the value.
    """
    if type(value) is dict or type(value) is list:
        try:
            dumped = marshal.dumps(value)  # It takes the built-in types alone.
        except ValueError:
            return id(value)
        if len(dumped) <= _MOST_BYTES:
            return dumped
    return id(value)
