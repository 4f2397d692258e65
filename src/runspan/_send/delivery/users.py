"""Counts the users of each sink across the process, so that `stop` reaches it once, at the end."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from typing import Any

_users: dict[Hashable, list[None]] = {}
_stopped: dict[Hashable, Any] = {}


def key_of(sink: Any) -> Hashable:
    """What identifies a sink. A bound method is a new object each time, but the same sink."""
    owner = getattr(sink, "__self__", None)
    return id(sink) if owner is None else (id(owner), getattr(sink, "__name__", None))


def acquire(sink: Any) -> None:
    """Counts one more user of the sink."""
    _users.setdefault(key_of(sink), []).append(None)


def release(sink: Any) -> bool:
    """Counts one user fewer, and returns whether that was the last."""
    key = key_of(sink)
    others = _users.get(key, [None])
    others.pop()
    return not others and _users.pop(key, None) is not None


def first_stop(sink: Any) -> bool:
    """Notes that the sink is being stopped, and returns False if it was stopped before."""
    key = key_of(sink)
    if key in _stopped:
        return False
    try:
        _stopped[key] = weakref.ref(sink, lambda _: _stopped.pop(key, None))
    except TypeError:
        _stopped[key] = sink
    return True
