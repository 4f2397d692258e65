"""Providers for users who have none. None of them is installed as the global one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Sampler

from runspan.export.batching import Batcher
from runspan.export.guard import Guard
from runspan.export.limits import Limits, limits_of
from runspan.export.losses import Losses
from runspan.faults import Reporter
from runspan.otel import ids
from runspan.otel.logs import logs_module
from runspan.privacy.policy import Privacy, SharedPolicy, share
from runspan.randomness import random_bits

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics import MeterProvider

    from runspan.export.transports import Signal

OnError = Callable[[Exception], object]
_LOG_BATCH = 16  # A record can hold four values of 64 Ki characters, and a request 4 MiB.


class _Ids(RandomIdGenerator):
    def generate_span_id(self) -> int:
        return ids.wanted.get()[1] or random_bits(64) or 1

    def generate_trace_id(self) -> int:
        return ids.wanted.get()[0] or random_bits(128) or 1


def id_generator() -> RandomIdGenerator:
    """For `TracerProvider(id_generator=)`: replayed and imported spans then keep their ids."""
    return _Ids()


def resource_of(
    service_name: str | None, attributes: Mapping[str, Any], default: str = ""
) -> Resource:
    """`default` names the service if neither the argument nor the `OTEL_*` variables do."""
    found = Resource.create(
        {**attributes, **({"service.name": service_name} if service_name else {})}
    )
    if default and str(found.attributes.get("service.name")).startswith("unknown_service"):
        return found.merge(Resource({"service.name": default}))
    return found


def connect(
    destination: str, signal: Signal, options: Mapping[str, Any], on_error: OnError | None
) -> tuple[Any, dict[str, str], Losses]:
    """The exporter, the resource attributes that the destination needs, and what it loses."""
    from runspan.export.destinations import destination_of  # It loads requests and protobuf.

    losses = Losses(Reporter(on_error), destination)
    chosen = destination_of(destination, signal, options)
    return chosen.exporter(signal, losses), chosen.resource(), losses


def provider(
    destination: str = "otlp",
    *,
    service_name: str | None = None,
    resource: Mapping[str, Any] | None = None,
    sampler: Sampler | None = None,
    privacy: Privacy | None = None,
    limits: Limits | str | None = None,
    on_error: OnError | None = None,
    **options: Any,
) -> TracerProvider:
    """A provider that sends to "otlp", "jaeger", "tempo", "google", "xray" or "file".

    `options` are the destination's own, such as `endpoint=`, `project=` or `path=`. `privacy`,
    `limits` and `on_error` are those of `guard`. A `Privacy` need be given only once, here or to
    the `Telemetry`.
    """
    policy = SharedPolicy(privacy)
    exporter, needed, losses = connect(destination, "traces", options, on_error)
    guard = Guard(exporter, limits_of(limits, destination), losses, policy)
    described = resource_of(service_name, {**(resource or {}), **needed})
    made = TracerProvider(sampler, described, id_generator=id_generator())
    made.add_span_processor(Batcher(guard))
    share(made, policy)
    return made


def meter_provider(
    destination: str = "otlp",
    *,
    service_name: str | None = None,
    resource: Mapping[str, Any] | None = None,
    on_error: OnError | None = None,
    **options: Any,
) -> MeterProvider:
    """The same for metrics, which "otlp", "google" and "file" take."""
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    exporter, needed, _ = connect(destination, "metrics", options, on_error)
    described = resource_of(service_name, {**(resource or {}), **needed})
    return MeterProvider([PeriodicExportingMetricReader(exporter)], described)


def logger_provider(
    destination: str = "otlp",
    *,
    service_name: str | None = None,
    resource: Mapping[str, Any] | None = None,
    on_error: OnError | None = None,
    **options: Any,
) -> Any:
    """The same for log records, which "otlp", "google", "xray" and "file" take."""
    exporter, needed, _ = connect(destination, "logs", options, on_error)
    described = resource_of(service_name, {**(resource or {}), **needed})
    made = logs_module("opentelemetry.sdk").LoggerProvider(described)
    batcher = logs_module("opentelemetry.sdk", ".export").BatchLogRecordProcessor
    made.add_log_record_processor(batcher(exporter, max_export_batch_size=_LOG_BATCH))
    return made
