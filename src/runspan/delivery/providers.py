"""Flushes a `Telemetry`'s providers, off the caller's thread."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from time import monotonic
from typing import Any

from runspan.delivery.exits import DEADLINE_S
from runspan.delivery.waiting import remaining
from runspan.delivery.worker import Job, Worker
from runspan.faults import Reporter

_LONGEST_S = 86_400


class Providers:
    """`listed()` gives them, since the global one may be set at any time."""

    def __init__(self, listed: Callable[[], Iterable[Any]], report: Reporter) -> None:
        self._listed = listed
        self._report = report
        self._worker = Worker()
        self._sound = True  # whether all has arrived since the user last asked

    def flush(self, deadline: float) -> Job:
        def flush() -> bool:
            self._flush(deadline)
            sound, self._sound = self._sound, True
            return sound

        return self._worker.run(flush)

    def flush_for_a_sink(self) -> None:
        deadline = monotonic() + DEADLINE_S
        self._worker.run(lambda: self._flush(deadline)).wait(deadline)

    def _flush(self, deadline: float) -> None:
        for provider in self._listed():
            milliseconds = int(min(remaining(deadline), _LONGEST_S) * 1000)
            try:
                if force_flush := getattr(provider, "force_flush", None):
                    self._sound &= force_flush(milliseconds) is not False
            except Exception as error:
                self._report.crashed("flushing a provider", error)
                self._sound = False
