"""What became of the events: for each sink, and for each recent run that lost some."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Mapping

import msgspec

from runspan import forks
from runspan.events.place import RECENT_RUNS
from runspan.faults import Reporter, class_name, is_power_of_two
from runspan.otel import names as n
from runspan.otel.metrics import Metrics


class Stats(msgspec.Struct, frozen=True):
    """Counts of events, where `emitted` is `delivered + dropped + pending`.

    `errors` counts runspan's faults, and `first_errors` has the first 100. `sinks` has the same
    counts by sink name. For one run, only `dropped` and `errors` are kept. From `flush` and
    `close`, the value is false if they ran out of time or something failed to flush.
    """

    emitted: int = 0
    delivered: int = 0
    dropped: int = 0
    pending: int = 0
    errors: int = 0
    first_errors: tuple[str, ...] = ()
    sinks: Mapping[str, Stats] = {}
    ok: bool = True

    def __bool__(self) -> bool:
        return self.ok


class SinkError(Exception):
    """A failure of one of runspan's own sinks, whose text is safe to report."""


class Ledger:
    """The account of one sink name."""

    def __init__(self, name: str, report: Reporter, metrics: Metrics | None = None) -> None:
        self.name = name
        self._report = report
        self._metrics = metrics
        self._failure = f"sink {name!r} failed: ".replace("%", "%%") + "%s"
        self._failing = False
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self.emitted = self._delivered = self._dropped = self._errors = 0
        self._runs: OrderedDict[str, list[int]] = OrderedDict()
        self._lock = threading.RLock()

    def delivered(self, count: int = 1) -> None:
        with self._lock:
            self._delivered += count
        if self._failing:
            self._failing = False
            self._report.recovered(self._failure)

    def dropped(self, run_id: str, reason: str) -> None:
        with self._lock:
            count = self._dropped = self._dropped + 1
            self._of_run(run_id)[0] += 1
        if self._metrics and self._metrics.wanted:
            labels = {n.RUNSPAN_SINK_NAME: self.name, n.RUNSPAN_DROP_REASON: reason}
            self._metrics.record("runspan.sink.dropped", 1, labels)
        if reason in ("queue_full", "stopped") and is_power_of_two(count):
            self._report("sink %r has dropped %d events (%s)", self.name, count, reason)

    def failed(self, error: BaseException, run_id: str | None = None) -> None:
        with self._lock:
            self._errors += 1
            if run_id:
                self._of_run(run_id)[1] += 1
        if self._metrics and self._metrics.wanted:
            self._metrics.record("runspan.sink.errors", 1, {n.RUNSPAN_SINK_NAME: self.name})
        self._failing = True
        safe = isinstance(error, SinkError)
        self._report(self._failure, error if safe else class_name(error), cause=error)

    def _of_run(self, run_id: str) -> list[int]:
        counts = self._runs.get(run_id)
        if counts is None:
            counts = self._runs[run_id] = [0, 0]
            if len(self._runs) > RECENT_RUNS:
                self._runs.popitem(last=False)
        return counts

    def stats(self, run_id: str | None = None) -> Stats:
        with self._lock:
            if run_id is not None:
                dropped, errors = self._runs.get(run_id, (0, 0))
                return Stats(dropped=dropped, errors=errors)
            pending = self.emitted - self._delivered - self._dropped
            return Stats(self.emitted, self._delivered, self._dropped, pending, self._errors)
