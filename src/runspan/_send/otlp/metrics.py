"""Puts each collection of metrics on a route."""

from __future__ import annotations

import os
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from time import time_ns
from typing import Any

from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.sdk import metrics as sdk
from opentelemetry.sdk.metrics.export import (
    AggregationTemporality,
    InMemoryMetricReader,
    Metric,
    MetricExporter,
    MetricExportResult,
    MetricsData,
    PeriodicExportingMetricReader,
    ResourceMetrics,
    ScopeMetrics,
)
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from runspan._core.conventions import variables
from runspan._core.spans import attributes_of
from runspan._send.otlp import protobuf
from runspan._send.otlp.metric_spacing import Spacing
from runspan._send.otlp.routes import Route

_POINTS_PER_ITEM = 100  # An item is the least that a request can hold.
# For each preference of OTLP's specification, the instruments whose values are sent as changes.
_DELTAS: dict[str, tuple[type, ...]] = {
    "delta": (sdk.Counter, sdk.Histogram, sdk.ObservableCounter),
    "lowmemory": (sdk.Counter, sdk.Histogram),
}


def export_interval_ms() -> int:
    return variables.integer("OTEL_METRIC_EXPORT_INTERVAL") or 60_000


def instruments_sent_as_deltas() -> tuple[type, ...]:
    preference = variables.read("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE") or ""
    return _DELTAS.get(preference.lower(), ())


def _wants_exponential_histograms() -> bool:
    histograms = variables.read("OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION")
    return histograms == "base2_exponential_bucket_histogram"


def needs_the_sdk() -> bool:
    """Whether the variables ask for exponential histograms or for exemplars."""
    exemplars = variables.read("OTEL_METRICS_EXEMPLAR_FILTER") or "always_off"
    return _wants_exponential_histograms() or exemplars != "always_off"


def name_new_instance(route: Route) -> None:
    """Gives a forked child series of its own, so that they do not overwrite its parent's."""
    route.override_resource({"service.instance.id": str(uuid.uuid4())})


def put_metric(route: Route, resource: Resource, scope: Any, metric: Metric) -> None:
    """Encodes one metric onto the route, in parts that a request can hold."""
    points = metric.data.data_points
    for start in range(0, len(points), _POINTS_PER_ITEM):
        some = points[start : start + _POINTS_PER_ITEM]
        try:
            data = route.encoding.metric(_message(metric, some, route.destination.label_name))
        except Exception as error:
            route.encoding_failed(error)
        else:
            route.put(data, resource, scope, weight=len(some))


def _message(metric: Metric, points: Sequence[Any], label_name: Callable[[str], str]) -> Any:
    """The metric with only these points, as a protobuf `Metric` message.

    The official encoder would leave out a label that has a lone surrogate or an oversized integer,
    which puts the point in another series. So it gets no labels, and they are added afterwards.
    """
    unlabelled: Any = [replace(point, attributes={}) for point in points]
    part = replace(metric, data=replace(metric.data, data_points=unlabelled))
    scoped = ScopeMetrics(InstrumentationScope(""), [part], "")
    request = encode_metrics(MetricsData([ResourceMetrics(Resource.get_empty(), [scoped], "")]))
    message = request.resource_metrics[0].scope_metrics[0].metrics[0]
    encoded_points = getattr(message, message.WhichOneof("data") or "").data_points
    for point, encoded in zip(points, encoded_points, strict=True):
        labels = {label_name(name): value for name, value in attributes_of(point).items()}
        protobuf.add_attributes(encoded.attributes, labels)
    return message


def _as_of(metric: Metric, now_ns: int) -> Metric:
    """The metric with the time of each point set to `now_ns`."""
    points: Any = [replace(point, time_unix_nano=now_ns) for point in metric.data.data_points]
    return replace(metric, data=replace(metric.data, data_points=points))


def sdk_provider_on(route: Route) -> sdk.MeterProvider:
    """A meter provider of the SDK that exports to the route at intervals."""
    exporter = _MetricsToRoute(route)
    reader = PeriodicExportingMetricReader(
        exporter,
        export_interval_millis=export_interval_ms(),
        export_timeout_millis=variables.integer("OTEL_METRIC_EXPORT_TIMEOUT") or 30_000,
    )
    exporter.provider = sdk.MeterProvider([reader], route.resource, shutdown_on_exit=False)
    if hasattr(os, "register_at_fork"):  # This must run after the SDK's own handlers.
        os.register_at_fork(after_in_child=partial(_restart_in_child, weakref.ref(exporter)))
    return exporter.provider


def _restart_in_child(reference: Callable[[], _MetricsToRoute | None]) -> None:
    if (exporter := reference()) is not None:
        exporter.after_fork()


class _MetricsToRoute(MetricExporter):
    """A metric exporter that puts each collection on a route.

    In a forked child, the SDK's totals include the parent's. So a new reader supplies them.
    """

    provider: sdk.MeterProvider

    def __init__(self, route: Route) -> None:
        aggregations: dict[type, Any] = {}
        if _wants_exponential_histograms():
            aggregations[sdk.Histogram] = ExponentialBucketHistogramAggregation()
        # A collection that must wait is replaced by the next, which only totals can bear.
        as_deltas = () if route.destination.metrics_apart_s else instruments_sent_as_deltas()
        deltas = dict.fromkeys(as_deltas, AggregationTemporality.DELTA)
        super().__init__(deltas, aggregations)
        self._route = route
        self._new_reader = partial(InMemoryMetricReader, deltas, aggregations)
        self._reader_of_child: InMemoryMetricReader | None = None
        self._unsent: deque[MetricsData] = deque(maxlen=1)
        self._spacing = Spacing(route, self._send)

    def after_fork(self) -> None:
        name_new_instance(self._route)
        self._unsent.clear()
        if hasattr(self.provider, "add_metric_reader") and not self._route.is_closed:
            self._reader_of_child = self._new_reader()
            self.provider.add_metric_reader(self._reader_of_child)

    def export(
        self, metrics_data: MetricsData, timeout_millis: float = 10_000, **options: Any
    ) -> MetricExportResult:
        # The SDK starts even a closed reader again in a forked child.
        if self._route.is_off or self._route.is_closed:
            return MetricExportResult.SUCCESS
        data = self._reader_of_child.get_metrics_data() if self._reader_of_child else metrics_data
        if data:
            self._unsent.append(data)
            self._spacing.export_soon()
        return MetricExportResult.SUCCESS

    def _send(self) -> bool:
        """Puts the latest collection on the route. False if there was none."""
        try:
            data = self._unsent.pop()
        except IndexError:
            return False
        may_have_waited, now_ns = self._route.destination.metrics_apart_s > 0, time_ns()
        for group in data.resource_metrics:
            for scoped in group.scope_metrics:
                for metric in scoped.metrics:
                    sent = _as_of(metric, now_ns) if may_have_waited else metric
                    put_metric(self._route, group.resource, scoped.scope, sent)
        return True

    def force_flush(self, timeout_millis: float = 10_000) -> bool:
        return self._route.flush(timeout_millis / 1000)

    def shutdown(self, timeout_millis: float = 30_000, **options: Any) -> None:
        self._spacing.export_last(has_changed=bool(self._unsent))
        self._route.close()
