"""Remembers how messages left the gate, since an agent resends its history on every turn."""

from __future__ import annotations

import marshal
from collections.abc import Hashable
from gc import get_referents
from operator import is_
from typing import Any

_MOST_BYTES = 2**18
_MOST_HOLDERS = 256
_LEAVES = frozenset({str, bytes, int, float, bool, type(None)})


class Snapshot:
    """Shows whether an object has been edited in place, at any depth, and runs none of its code."""

    def __init__(self, value: Any) -> None:
        self._holders: list[Any] = []
        layer = [value]
        while layer and len(self._holders) + len(layer) <= _MOST_HOLDERS:
            self._holders += layer
            layer = [
                held
                for held in get_referents(*layer)
                if type(held) not in _LEAVES and not issubclass(type(held), type)
            ]
        self._held = None if layer else get_referents(*self._holders)

    def is_unchanged(self) -> bool:
        now, then = get_referents(*self._holders), self._held
        return then is not None and len(now) == len(then) and all(map(is_, now, then))


class Memo:
    """Holds what one chat used, and what the chat before it did.

    Plain data is known by its bytes, since a framework may rebuild it for each turn. Any other
    value is known by its identity, for as long as it is not edited.
    """

    def __init__(self) -> None:
        self._before: dict[Hashable, tuple[Any, Snapshot | None]] = {}
        self._now: dict[Hashable, tuple[Any, Snapshot | None]] = {}

    def next_chat(self) -> None:
        self._before, self._now = self._now, {}

    def get(self, value: Any) -> Any:
        key = _key(value)
        found = self._before.get(key)
        if found is None or not (found[1] is None or found[1].is_unchanged()):
            return None
        self._now[key] = found
        return found[0]

    def put(self, value: Any, result: Any) -> None:
        key = _key(value)
        self._now[key] = result, Snapshot(value) if type(key) is int else None


def _key(value: Any) -> Hashable:
    if type(value) is dict or type(value) is list:
        try:
            dumped = marshal.dumps(value)  # It takes the built-in types alone.
        except ValueError:
            return id(value)
        if len(dumped) <= _MOST_BYTES:
            return dumped
    return id(value)
