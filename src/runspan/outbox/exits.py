"""What happens as the process ends: every `Telemetry` closes, and then every provider of ours.

All share one deadline. The same happens, with less time, before a SIGTERM kills the process.
"""

from __future__ import annotations

import atexit
import sys
from collections.abc import Callable
from time import monotonic
from typing import Any

from runspan import forks
from runspan.outbox.worker import in_background

DEADLINE_S = 10.0
GRACE_S = 0.25  # for a provider to say what it has lost

# It gets the deadline, and whether other libraries' exit handlers will run.
Closer = Callable[[float, bool], object]


class _Exit:
    def __init__(self) -> None:
        self.closers: dict[Closer, None] = {}
        self.shutdowns: dict[Callable[[], object], None] = {}
        self.deadline: float | None = None
        forks.watch(self)

    def arm(self) -> None:
        """Handlers run last first, so this goes before those of the providers made so far."""
        atexit.unregister(self._run)
        atexit.register(self._run)
        self.after_fork()

    def after_fork(self) -> None:
        """A child of `multiprocessing` may skip `atexit`, and has finalisers of its own."""
        self.deadline = None
        if (util := sys.modules.get("multiprocessing.util")) is not None:
            util.register_after_fork(self, _Exit._arm_in_child)
            if sys.modules["multiprocessing"].parent_process() is not None:
                self._arm_in_child()

    def _arm_in_child(self) -> None:
        sys.modules["multiprocessing.util"].Finalize(None, self._run, (False,), exitpriority=0)

    def _run(self, handlers_follow: bool = True) -> None:
        deadline = self.deadline = self.deadline or monotonic() + DEADLINE_S
        while self.closers:
            self.closers.popitem()[0](deadline, handlers_follow)
        jobs = [in_background(shutdown) for shutdown in list(self.shutdowns)]
        self.shutdowns.clear()
        for job in jobs:
            job.wait(deadline + GRACE_S)


_exit = _Exit()


def close_at_exit(closer: Closer) -> None:
    _exit.closers[closer] = None
    _exit.arm()


def forget(closer: Closer) -> None:
    _exit.closers.pop(closer, None)


def shut_down_at_exit(provider: Any) -> None:
    """For a provider made with `shutdown_on_exit=False`, whose own handler would wait 30 s."""
    shutdown = provider.shutdown

    def shut_down(*args: Any, **kwargs: Any) -> Any:
        _exit.shutdowns.pop(shut_down, None)
        return shutdown(*args, **kwargs)

    provider.shutdown = shut_down
    _exit.shutdowns[shut_down] = None
    _exit.arm()


def run_now(seconds: float) -> None:
    """For a process that is about to be killed, and so will run no exit handler."""
    _exit.deadline = monotonic() + seconds
    _exit._run(handlers_follow=False)


def is_exiting() -> bool:
    return _exit.deadline is not None


def deadline() -> float:
    """The time by which something that shuts down now must be done."""
    return _exit.deadline or monotonic() + DEADLINE_S
