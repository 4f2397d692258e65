"""Ways to wait that are safe under gevent and in a signal handler."""

from __future__ import annotations

import sys
import threading
from contextlib import suppress
from time import monotonic
from types import FrameType
from typing import Any


def remaining(deadline: float) -> float:
    return min(max(deadline - monotonic(), 0), threading.TIMEOUT_MAX)


class LateLock:
    """A lock that is made at its first use.

    gevent patches `threading` after a preloading server has forked, and to wait on a lock from
    before that would stop every greenlet of the worker.
    """

    _starts_held = False

    @property
    def lock(self) -> Any:
        made = vars(self)
        if "made" not in made:
            lock = threading.Lock()
            if self._starts_held:
                lock.acquire()
            made.setdefault("made", lock)
        return made["made"]


class Bell(LateLock):
    """Wakes one waiter. To ring it never blocks, where an `Event` takes a lock to be set."""

    _starts_held = True

    def ring(self) -> None:
        with suppress(RuntimeError):  # It has been rung already.
            self.lock.release()

    def wait(self, seconds: float) -> bool:
        return bool(self.lock.acquire(timeout=seconds))


def is_interrupting(*packages: str) -> bool:
    """Whether code of these packages is further up the stack, as it is under a signal handler."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not frame.f_globals.get("__name__", "").startswith(packages):
        frame = frame.f_back
    return frame is not None
