"""The count of what did not reach a destination."""

from __future__ import annotations

import threading

from runspan import forks
from runspan.faults import Reporter


class Losses:
    """`cause` is what a transport last saw go wrong, such as "HTTP 401".

    `first` is the cause of the first loss.
    """

    def __init__(self, report: Reporter, destination: str) -> None:
        self.report = report
        self.destination = destination
        self.cause: str | None = None
        self.closed = False  # whether a request that is still on its way has been counted
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self.count = 0
        self.first: str | None = None
        self._lock = threading.RLock()

    def add(self, count: int, cause: str, what: str = "spans") -> None:
        if self.closed:
            self.closed = False
            return
        with self._lock:
            total = self.count = self.count + count
            self.first = self.first or cause
        template = "%d %s did not reach %s: %s (%d in all)"
        self.report(template, count, what, self.destination, cause, total)
