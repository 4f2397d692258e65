"""Ways to wait that are safe under gevent and in a signal handler."""

from __future__ import annotations

import threading
from contextlib import suppress
from time import monotonic
from typing import Any


def remaining(deadline: float) -> float:
    """The seconds until a deadline, within what a lock accepts as a time-out."""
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


class Wakeup(LateLock):
    """Wakes one waiter. `wake` never blocks, whereas setting an `Event` takes a lock."""

    _starts_held = True

    def wake(self) -> None:
        with suppress(RuntimeError):  # It is awake already.
            self.lock.release()

    def wait(self, seconds: float) -> bool:
        """Waits for `wake`, and returns False if the time ran out first."""
        return bool(self.lock.acquire(timeout=seconds))
