"""Sends what is waiting as the process ends: each `Telemetry` closes, then each provider of ours.

This runs from `atexit`, and also from `os._exit`, with which the workers of multiprocessing, Celery
and most other pools end. `sigterm.py` runs it before a SIGTERM kills the process.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from functools import update_wrapper
from time import monotonic
from typing import Any, NoReturn

from runspan._core import forks
from runspan._send.queue.worker import in_background

DEADLINE_S = 10.0
SHORT_DEADLINE_S = 1.5  # With the grace that follows it, the process is gone within two seconds.
GRACE_S = 0.25  # for a provider to say what it has lost

# It gets the deadline, and whether other libraries' exit handlers will run.
Closer = Callable[[float, bool], object]


class Process:
    """What this process has to do at its end. A forked child starts with nothing recorded."""

    def __init__(self) -> None:
        self.closers: dict[Closer, None] = {}
        self.shutdowns: dict[Callable[[], object], None] = {}
        self.deadline: float | None = None  # set once the process is ending
        self.is_forked = False
        self.has_recorded = False
        self.on_first_record: Callable[[], object] = bool
        forks.watch(self)

    def after_fork(self) -> None:
        self.deadline, self.is_forked, self.has_recorded = None, True, False

    def note_recording(self) -> None:
        """Notes that the process now has something to lose."""
        if not self.has_recorded:
            self.has_recorded = True
            self.on_first_record()

    def is_worker(self) -> bool:
        """Whether this is a forked child, or one that `multiprocessing` has started."""
        module = sys.modules.get("multiprocessing.process")
        return self.is_forked or bool(module and module.current_process().name != "MainProcess")

    def finish(self, seconds: float, *, handlers_follow: bool = False) -> None:
        """Closes and shuts down all that is registered, within one deadline."""
        deadline = self.deadline = self.deadline or monotonic() + seconds
        while self.closers and (self.has_recorded or not self.is_forked):
            self.closers.popitem()[0](deadline, handlers_follow)
        jobs = [in_background(shutdown) for shutdown in list(self.shutdowns)]
        self.shutdowns.clear()
        for job in jobs:
            job.wait(deadline + GRACE_S)


process = Process()
_real_exit: Callable[[int], NoReturn] | None = None


def _at_exit() -> None:
    # A worker may have dropped the exit handlers that it inherited.
    process.finish(DEADLINE_S, handlers_follow=not process.is_worker())


def _finish_and_exit(status: int) -> NoReturn:
    """Replaces `os._exit`: sends what is waiting, and then exits."""
    assert _real_exit is not None
    try:
        process.finish(DEADLINE_S if process.is_worker() else SHORT_DEADLINE_S)
    finally:
        _real_exit(status)


def _register() -> None:
    """Hooks `atexit` and `os._exit`."""
    global _real_exit
    # Handlers run last first, so this one goes before those of the providers made so far.
    atexit.unregister(_at_exit)
    atexit.register(_at_exit)
    if _real_exit is None:
        _real_exit = os._exit
        update_wrapper(_finish_and_exit, _real_exit)
        _finish_and_exit.__module__ = "os"  # so that it can still be pickled by its name
        os._exit = _finish_and_exit


def close_at_exit(closer: Closer) -> None:
    """Has `closer` called when the process ends, unless it is given to `forget` first."""
    process.closers[closer] = None
    _register()


def forget(closer: Closer) -> None:
    process.closers.pop(closer, None)


def shut_down_at_exit(provider: Any) -> None:
    """Shuts down a provider made with `shutdown_on_exit=False`, whose own handler waits 30 s."""
    shutdown = provider.shutdown

    def shut_down(*args: Any, **kwargs: Any) -> Any:
        process.shutdowns.pop(shut_down, None)
        return shutdown(*args, **kwargs)

    provider.shutdown = shut_down
    process.shutdowns[shut_down] = None
    _register()


def is_exiting() -> bool:
    return process.deadline is not None


def deadline() -> float:
    """The time by which something that shuts down now must be done."""
    return process.deadline or monotonic() + DEADLINE_S
