"""Endings that a finaliser has noted, and that are carried out where no lock can be held.

The collector may run a finaliser at any allocation, also while the SDK holds one of its plain
locks. To end a span there would deadlock. A noted ending is carried out by the next scope that
starts or ends, or else by a thread of ours.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable
from threading import Lock, get_ident
from time import monotonic

from runspan._core import forks
from runspan._send.queue.waiting import Wakeup
from runspan._send.queue.worker import Worker

_GATHERING_S = 0.05  # so that all that one collection drops is ended together
_PATIENCE_S = 0.5


def may_be_in_finaliser() -> bool:
    """Whether a generator is being closed, which the collector does as well as its reader."""
    return sys.exc_info()[0] is GeneratorExit


class Endings:
    """An ending must not raise. It stays in `pending` until it is over."""

    def __init__(self) -> None:
        self._worker = Worker()
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self.pending: deque[Callable[[], object]] = deque()
        self._turn = Lock()
        self._running_on: int | None = None
        self._hurry = Wakeup()
        self._is_stuck = self._is_scheduled = False

    def note(self, ending: Callable[[], object]) -> None:
        self.pending.append(ending)
        if not self._is_scheduled:
            self._is_scheduled = True
            self._worker.submit(self._run_soon)

    def hand_over(self, ending: Callable[[], object]) -> None:
        """Notes the ending, and gives our thread a moment to carry it out.

        A reader who closes a generator then finds its span ended. If this is a finaliser and the
        ending needs a lock that is held here, the moment passes and the ending follows later.
        """
        self.pending.append(ending)
        job = self._worker.run(self._run_all)
        self._hurry.wake()
        if not self._is_stuck and not job.wait(monotonic() + _PATIENCE_S):
            self._is_stuck = bool(self.pending)

    def run(self) -> None:
        """Carries out what has been noted, unless this is no place for that."""
        if not (may_be_in_finaliser() or self._is_stuck or self._running_on == get_ident()):
            self._run_all(wait_s=_PATIENCE_S)

    def _run_soon(self) -> None:
        self._hurry.wait(_GATHERING_S)
        self._is_scheduled = False
        self._run_all()

    def _run_all(self, wait_s: float = -1) -> None:
        if not self._turn.acquire(timeout=wait_s):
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
            self._turn.release()


endings = Endings()
