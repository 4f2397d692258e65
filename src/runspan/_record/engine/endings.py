"""Queues the endings that garbage collection causes, to run them where no lock is held.

The collector may run a finaliser at any allocation, even while the SDK holds one of its locks, so
ending a span there could deadlock. A queued ending is run by the next scope that starts or ends, or
else by a thread of ours.
"""

from __future__ import annotations

import sys
import weakref
from collections import deque
from collections.abc import Callable
from threading import Lock, get_ident
from time import monotonic

from runspan._core import forks
from runspan._send.queue.waiting import Wakeup
from runspan._send.queue.worker import Worker

_BATCH_DELAY_S = 0.05  # so that all that one collection drops is ended together
_PATIENCE_S = 0.5


def may_be_in_finaliser() -> bool:
    """Whether a generator is being closed, which the collector does as well as its reader."""
    return sys.exc_info()[0] is GeneratorExit


class Endings:
    """The queue of endings. An ending must not raise, and stays in `pending` until it is over."""

    def __init__(self) -> None:
        self._worker = Worker()
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self.pending: deque[Callable[[], object]] = deque()
        self._lock = Lock()
        self._running_on: int | None = None
        self._hurry = Wakeup()
        self._is_stuck = self._is_scheduled = False

    def defer(self, ending: Callable[[], object]) -> None:
        """Queues an ending. This is safe in a finaliser."""
        self.pending.append(ending)
        if not self._is_scheduled:
            self._is_scheduled = True
            self._worker.submit(self._run_soon)

    def defer_and_wait(self, ending: Callable[[], object]) -> None:
        """Queues an ending, and waits a moment for our thread to run it.

        Code that closes a generator then finds its span ended. If this is a finaliser and the
        ending needs a lock that is held here, the wait runs out and the ending follows later.
        """
        self.pending.append(ending)
        self.wait()

    def wait(self) -> None:
        """Waits a moment for our thread to run the queued endings. This is safe in a finaliser."""
        job = self._worker.run(self._run_all)
        self._hurry.wake()
        if not self._is_stuck and not job.wait(monotonic() + _PATIENCE_S):
            self._is_stuck = bool(self.pending)

    def run(self) -> None:
        """Runs the queued endings on this thread, unless that could deadlock here."""
        if not (may_be_in_finaliser() or self._is_stuck or self.are_running_here()):
            self._run_all(wait_s=_PATIENCE_S)

    def are_running_here(self) -> bool:
        """Whether this thread is in the middle of running the queued endings."""
        return self._running_on == get_ident()

    def _run_soon(self) -> None:
        self._hurry.wait(_BATCH_DELAY_S)
        self._is_scheduled = False
        self._run_all()

    def _run_all(self, wait_s: float = -1) -> None:
        if not self._lock.acquire(timeout=wait_s):
            self._is_stuck = True
            return
        try:
            self._running_on = get_ident()
            while self.pending:
                try:
                    self.pending[0]()
                finally:
                    self.pending.popleft()
        finally:
            self._running_on, self._is_stuck = None, False
            self._lock.release()


endings = Endings()


class DropWatch:
    """Queues a stream's ending when the object that holds the stream is garbage collected.

    The same collection may then finalise a generator or an object that closes the stream. That
    code must ask `may_close` first, or two threads would read the stream's events at once.
    """

    def __init__(self, holder: object, ending: Callable[[], object]) -> None:
        self._ending = ending
        self._has_run = False
        # Python calls a weak reference's callback before the finalisers of the same collection.
        self._finalize = weakref.finalize(holder, endings.defer, self._run)
        self._finalize.atexit = False

    def may_close(self) -> bool:
        """Whether this thread may end the stream. After a drop, the queued ending goes first."""
        if self._finalize.alive or self._has_run or endings.are_running_here():
            return True
        endings.wait()
        return self._has_run

    def _run(self) -> None:
        self._ending()
        self._has_run = True
