"""Keeps collections of metrics as far apart as their destination needs."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from time import monotonic

from runspan._core import forks
from runspan._send.otlp.routes import Route
from runspan._send.queue import exits
from runspan._send.queue.waiting import Wakeup
from runspan._send.queue.worker import in_background

_MARGIN = 1.02
_SENDING_S = 1.0


class Spacing:
    """Runs `export` now or, if the last export was too recent, once in the background when due."""

    def __init__(self, route: Route, export: Callable[[], bool]) -> None:
        self._route, self._export = route, export
        self._apart_s = route.destination.metrics_apart_s * _MARGIN
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._due, self._is_waiting = -inf, False
        self._closing = Wakeup()

    def export_soon(self) -> None:
        if monotonic() >= self._due:
            self._export_now()
        elif not self._is_waiting:
            self._is_waiting = True
            in_background(self._export_when_due)

    def export_last(self, *, has_changed: bool) -> None:
        """Exports one last time, after the least wait that the closing deadline allows."""
        self._closing.wake()
        if has_changed or not self._apart_s:
            latest = (self._route.deadline or exits.deadline()) - _SENDING_S
            if monotonic() < self._due <= latest:
                Wakeup().wait(self._due - monotonic())
            self._export_now()

    def _export_when_due(self) -> None:
        if not self._closing.wait(max(self._due - monotonic(), 0)):
            self._is_waiting = False
            self.export_soon()

    def _export_now(self) -> None:
        before, self._due = self._due, monotonic() + self._apart_s
        has_points = self._export()
        self._due = monotonic() + self._apart_s if has_points else before
