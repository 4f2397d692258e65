"""Flushes a `Telemetry`'s providers, off the caller's thread."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any

from runspan._core.faults import Reporter
from runspan._send.delivery.pacing import Pacer
from runspan._send.queue.exits import DEADLINE_S
from runspan._send.queue.waiting import remaining
from runspan._send.queue.worker import Job, Worker

_LONGEST_S = 86_400


class Providers:
    """Flushes the providers of spans, metrics and log records, each on its own thread.

    `listed()` returns the three. It is asked each time, since a global provider may be set later.
    """

    def __init__(self, listed: Callable[[], Sequence[Any]], report: Reporter) -> None:
        self.listed = listed
        self.closed_elsewhere: Sequence[Any] = ()  # They need no flush when the `Telemetry` closes.
        self._report = report
        self._workers = [Worker() for _ in listed()]
        self.pacer = Pacer(lambda: self._flush(listed()[0], monotonic() + DEADLINE_S), report)

    def flush(self, deadline: float, skipping: Sequence[object] = ()) -> list[Job]:
        """Ends the spans that the pacer holds, then starts a flush of each provider."""
        self.pacer.flush(deadline)
        return [
            worker.run(partial(self._flush, provider, deadline))
            for worker, provider in zip(self._workers, self.listed(), strict=True)
            if hasattr(provider, "force_flush") and all(provider is not p for p in skipping)
        ]

    def send_spans(self) -> None:
        """Flushes the provider of spans, and waits for that."""
        deadline = monotonic() + DEADLINE_S
        for job in self.flush(deadline, skipping=self.listed()[1:]):
            job.wait(deadline)

    def _flush(self, provider: Any, deadline: float) -> bool:
        milliseconds = int(min(remaining(deadline), _LONGEST_S) * 1000)
        try:
            return (
                not hasattr(provider, "force_flush")
                or provider.force_flush(milliseconds) is not False
            )
        except Exception as error:
            self._report.crashed("flushing a provider", error)
            return False
