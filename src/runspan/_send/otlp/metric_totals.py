"""Adds up runspan's metrics for `connect`, which shares its meter provider with nobody.

It gives the points that the SDK would, without exemplars. A measurement costs a look-up and an
append, and takes no lock. The values are added up in bulk.
"""

from __future__ import annotations

import threading
import time
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Any

from opentelemetry.sdk import metrics as sdk
from opentelemetry.sdk.metrics.export import (
    AggregationTemporality,
    Histogram,
    HistogramDataPoint,
    Metric,
    NumberDataPoint,
    Sum,
)
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from runspan._core import forks
from runspan._core.faults import GuardedBlock
from runspan._send.otlp import metrics
from runspan._send.otlp.metric_spacing import Spacing
from runspan._send.otlp.routes import Route
from runspan._send.queue.waiting import Wakeup
from runspan._send.queue.worker import Worker

_MOST_PENDING = 64


class _Series:
    """The values of one instrument under one set of attributes."""

    def __init__(self, attributes: Mapping[str, Any], bounds: Sequence[float]) -> None:
        self.pending: list[float] = []
        self._attributes, self._bounds = dict(attributes), bounds
        self._lock = threading.Lock()
        self._start_over(time.time_ns())

    def _start_over(self, start_ns: int) -> None:
        self._start_ns = start_ns
        self._count = self._exported_count = 0
        self._sum: float = 0
        self._min, self._max = inf, -inf
        self._up_to_bounds = [0] * len(self._bounds)  # how many values are at most each bound

    @property
    def has_changed(self) -> bool:
        return bool(self.pending) or self._count != self._exported_count

    def add_up(self) -> None:
        """Adds the pending values to the totals, unless another thread is doing that."""
        if self._lock.acquire(blocking=False):
            try:
                self._add_pending()
            finally:
                self._lock.release()

    def _add_pending(self) -> None:
        values = self.pending[:]
        del self.pending[: len(values)]
        if not values:
            return
        values.sort()
        self._count += len(values)
        self._sum += sum(values)
        self._min, self._max = min(self._min, values[0]), max(self._max, values[-1])
        for index, bound in enumerate(self._bounds):
            self._up_to_bounds[index] += bisect_right(values, bound)

    def point(self, now_ns: int, *, is_delta: bool) -> Any:
        """The series' data point, or None if it has no values."""
        with self._lock:
            self._add_pending()
            point = self._point(now_ns) if self._count else None
            self._exported_count = self._count
            if is_delta:
                self._start_over(now_ns)
        return point

    def _point(self, now_ns: int) -> Any:
        common = self._attributes, self._start_ns, now_ns
        if not self._bounds:
            return NumberDataPoint(*common, self._sum)
        edges = zip([0, *self._up_to_bounds], [*self._up_to_bounds, self._count], strict=True)
        buckets = [above - below for below, above in edges]
        return HistogramDataPoint(
            *common, self._count, self._sum, buckets, self._bounds, self._min, self._max
        )


class _Instrument:
    """A histogram, or with no `bounds` a counter."""

    def __init__(
        self, owner: MetricTotals, name: str, unit: str, description: str, bounds: Sequence[float]
    ) -> None:
        self.series: dict[frozenset[tuple[str, Any]], _Series] = {}
        self._owner, self._bounds = owner, bounds
        self._about = name, description, unit

    def _series_of(self, attributes: Mapping[str, Any]) -> _Series:
        key = frozenset(attributes.items())
        if (series := self.series.get(key)) is None:
            series = self.series.setdefault(key, _Series(attributes, self._bounds))
            self._owner.start_exporting()
        return series

    def record(self, value: float, attributes: Mapping[str, Any] | None = None) -> None:
        series = self._series_of(attributes or {})
        series.pending.append(value)
        if len(series.pending) > _MOST_PENDING:
            series.add_up()

    add = record

    def record_all(self, values: Iterable[float], attributes: Mapping[str, Any]) -> None:
        series = self._series_of(attributes)
        series.pending.extend(values)
        series.add_up()

    def collect(self, now_ns: int, *, is_delta: bool) -> Metric | None:
        """The metric with a point for each series, or None if there are no values."""
        points = (each.point(now_ns, is_delta=is_delta) for each in list(self.series.values()))
        if not (known := list(filter(None, points))):
            return None
        kind = AggregationTemporality.DELTA if is_delta else AggregationTemporality.CUMULATIVE
        data = Histogram(known, kind) if self._bounds else Sum(known, kind, is_monotonic=True)
        return Metric(*self._about, data)


class MetricTotals:
    """A meter provider and its one meter. A forked child starts empty."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._scope = InstrumentationScope("")
        self._instruments: dict[str, _Instrument] = {}
        self._interval_s = metrics.export_interval_ms() / 1000
        self._is_delta = sdk.Counter in metrics.instruments_sent_as_deltas()
        self._worker = Worker(idle_s=0)
        self._spacing = Spacing(route, self._export)
        self._start_over()
        forks.watch(self)

    def _start_over(self) -> None:
        self._is_exporting = self._is_shut_down = False
        self._stop, self._collecting = Wakeup(), threading.RLock()
        for instrument in self._instruments.values():
            instrument.series = {}

    def after_fork(self) -> None:
        self._start_over()
        metrics.name_new_instance(self._route)

    def get_meter(
        self, name: str, version: str, schema_url: str, *more: object, **options: object
    ) -> MetricTotals:
        self._scope = InstrumentationScope(name, version, schema_url)
        return self

    def create_counter(self, name: str, unit: str, description: str) -> _Instrument:
        return self.create_histogram(name, unit, description, ())

    def create_histogram(
        self,
        name: str,
        unit: str,
        description: str,
        explicit_bucket_boundaries_advisory: Sequence[float],
    ) -> _Instrument:
        made = _Instrument(self, name, unit, description, explicit_bucket_boundaries_advisory)
        return self._instruments.setdefault(name, made)

    def start_exporting(self) -> None:
        """Starts the thread that exports at intervals, at the first measurement."""
        if not (self._is_exporting or self._is_shut_down):
            self._is_exporting = True
            self._worker.try_submit(self._export_at_intervals)

    def _export_at_intervals(self) -> None:
        while not self._stop.wait(self._interval_s):
            self._spacing.export_soon()

    def _export(self) -> bool:
        """Puts the totals on the route. False if there were none."""
        route, has_points = self._route, False
        if route.is_off or route.is_closed:
            return False
        with GuardedBlock(route.ledger.report, "exporting metrics"), self._collecting:
            now_ns = time.time_ns()
            for instrument in list(self._instruments.values()):
                if metric := instrument.collect(now_ns, is_delta=self._is_delta):
                    metrics.put_metric(route, route.resource, self._scope, metric)
                    has_points = True
        return has_points

    def force_flush(self, timeout_millis: float = 10_000) -> bool:
        self._spacing.export_soon()
        return self._route.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        self._is_shut_down = True
        self._stop.wake()
        every = [series for each in self._instruments.values() for series in each.series.values()]
        self._spacing.export_last(has_changed=any(series.has_changed for series in every))
        self._route.close()
