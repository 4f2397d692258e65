"""Keeps a value beside another library's object, such as a provider, while that object lives."""

from __future__ import annotations

import weakref
from typing import Generic, TypeVar

V = TypeVar("V")


class Beside(Generic[V]):
    """Unlike a `WeakKeyDictionary`, it takes an owner that cannot be hashed, as Logfire's are."""

    def __init__(self) -> None:
        self._by_id: dict[int, tuple[object, V]] = {}

    def get(self, owner: object) -> V | None:
        held = self._by_id.get(id(owner))
        return None if held is None else held[1]

    def put(self, owner: object, value: V) -> None:
        key = id(owner)
        try:
            holder: object = weakref.ref(owner, lambda gone: self._by_id.pop(key, None))
        except TypeError:  # It has slots, and is kept so that its id stays its own.
            holder = owner
        self._by_id[key] = holder, value

    def remove(self, owner: object) -> None:
        self._by_id.pop(id(owner), None)
