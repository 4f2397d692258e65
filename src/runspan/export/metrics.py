"""Puts each collection of metrics on a route."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from opentelemetry.sdk import metrics as sdk
from opentelemetry.sdk.metrics.export import (
    AggregationTemporality,
    MetricExporter,
    MetricExportResult,
    MetricsData,
    PeriodicExportingMetricReader,
)
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation

from runspan.export.routes import Route
from runspan.otel import variables

_POINTS_PER_ITEM = 100  # An item is the least that a request can hold.
# For each preference of OTLP's specification, the instruments whose values are sent as changes.
_DELTAS: dict[str, tuple[type, ...]] = {
    "delta": (sdk.Counter, sdk.Histogram, sdk.ObservableCounter),
    "lowmemory": (sdk.Counter, sdk.Histogram),
}


def reader_for(route: Route) -> PeriodicExportingMetricReader:
    return PeriodicExportingMetricReader(
        _MetricsToRoute(route),
        export_interval_millis=variables.integer("OTEL_METRIC_EXPORT_INTERVAL") or 60_000,
        export_timeout_millis=variables.integer("OTEL_METRIC_EXPORT_TIMEOUT") or 30_000,
    )


class _MetricsToRoute(MetricExporter):
    def __init__(self, route: Route) -> None:
        preference = variables.read("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE") or ""
        histograms = variables.read("OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION")
        aggregations: dict[type, Any] = {}
        if histograms == "base2_exponential_bucket_histogram":
            aggregations[sdk.Histogram] = ExponentialBucketHistogramAggregation()
        deltas = _DELTAS.get(preference.lower(), ())
        super().__init__(dict.fromkeys(deltas, AggregationTemporality.DELTA), aggregations)
        self._route = route

    def export(
        self, metrics_data: MetricsData, timeout_millis: float = 10_000, **options: Any
    ) -> MetricExportResult:
        # The SDK starts even a closed reader again in a forked child.
        is_wanted = not (self._route.is_off or self._route.is_closed)
        for group in metrics_data.resource_metrics if is_wanted else ():
            for scoped in group.scope_metrics:
                for metric in scoped.metrics:
                    self._put(group, scoped, metric)
        return MetricExportResult.SUCCESS

    def _put(self, group: Any, scoped: Any, metric: Any) -> None:
        points = list(metric.data.data_points)
        for start in range(0, len(points), _POINTS_PER_ITEM):
            some = points[start : start + _POINTS_PER_ITEM]
            part = replace(metric, data=replace(metric.data, data_points=some))
            alone = MetricsData([replace(group, scope_metrics=[replace(scoped, metrics=[part])])])
            data = self._route.encoding.metric(alone)
            self._route.put(data, group.resource, scoped.scope, weight=len(some))

    def force_flush(self, timeout_millis: float = 10_000) -> bool:
        return self._route.flush(timeout_millis / 1000)

    def shutdown(self, timeout_millis: float = 30_000, **options: Any) -> None:
        self._route.close()
