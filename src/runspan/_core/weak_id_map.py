"""Attaches a value to another library's object, such as a provider, while that object lives."""

from __future__ import annotations

import weakref
from typing import Generic, TypeVar

V = TypeVar("V")


class WeakIdMap(Generic[V]):
    """A mapping whose keys are compared by identity and held weakly.

    Unlike a `WeakKeyDictionary`, it accepts a key that cannot be hashed, such as a provider of
    Logfire's.
    """

    def __init__(self) -> None:
        self._by_id: dict[int, tuple[object, V]] = {}

    def get(self, owner: object) -> V | None:
        held = self._by_id.get(id(owner))
        return None if held is None else held[1]

    def put(self, owner: object, value: V) -> None:
        key = id(owner)
        try:
            holder: object = weakref.ref(owner, lambda gone: self._by_id.pop(key, None))
        # The owner allows no weak reference. Holding it keeps its id from being reused.
        except TypeError:
            holder = owner
        self._by_id[key] = holder, value

    def remove(self, owner: object) -> None:
        self._by_id.pop(id(owner), None)
