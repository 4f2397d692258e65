"""Lets objects that hold locks, threads or buffers start afresh in a forked child."""

from __future__ import annotations

import os
import weakref
from typing import Protocol


class Forkable(Protocol):
    """An object that must reset its state in a forked child."""

    def after_fork(self) -> None: ...


_watched: weakref.WeakSet[Forkable] = weakref.WeakSet()


def watch(owner: Forkable) -> None:
    """Has `owner.after_fork()` called in each forked child, for as long as `owner` lives."""
    _watched.add(owner)


def _restart() -> None:
    for owner in list(_watched):
        owner.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart)
