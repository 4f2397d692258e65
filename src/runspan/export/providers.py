"""Providers for users who have none. None of them is installed as the global one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Sampler

from runspan.delivery import exits
from runspan.export.batching import Batcher
from runspan.export.foreign import ForeignGate
from runspan.export.guard import Guard
from runspan.export.limits import Limits, limits_of
from runspan.export.losses import Losses
from runspan.faults import Reporter
from runspan.otel import ids, variables
from runspan.otel.logs import logs_module
from runspan.privacy.policy import Privacy
from runspan.privacy.redaction import Redactor
from runspan.privacy.sharing import SharedPolicy, share
from runspan.randomness import random_bits
from runspan.traces.spans import thawed

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics import MeterProvider

    from runspan.export.transports import Signal

OnError = Callable[[Exception], object]
_LOG_BATCH = 512


class _Ids(RandomIdGenerator):
    def generate_span_id(self) -> int:
        return ids.wanted.get()[1] or random_bits(64) or 1

    def generate_trace_id(self) -> int:
        return ids.wanted.get()[0] or random_bits(128) or 1


def id_generator() -> RandomIdGenerator:
    """For `TracerProvider(id_generator=)`: replayed and imported spans then keep their ids."""
    return _Ids()


def resource_of(
    service_name: str | None, attributes: Mapping[str, Any] | None, default: str = ""
) -> Resource:
    """`default` names the service if neither the argument nor the `OTEL_*` variables do."""
    named = {"service.name": service_name} if service_name else {}
    detected = Resource.create({**(attributes or {}), **named})
    found = Resource(Redactor().data(thawed(detected.attributes)), detected.schema_url)
    if default and str(found.attributes.get("service.name")).startswith("unknown_service"):
        return found.merge(Resource({"service.name": default}))
    return found


def exporter_for(
    destination: str,
    signal: Signal,
    options: Mapping[str, Any],
    resource: Resource,
    losses: Losses,
) -> tuple[Any, Resource]:
    """The exporter, and the resource with what the destination needs in it."""
    from runspan.export.destinations import destination_of  # It loads requests and protobuf.

    with variables.hidden():
        chosen = destination_of(destination, signal, options)
        resource = resource.merge(Resource(chosen.resource(signal, resource.attributes)))
        return chosen.exporter(signal, losses), resource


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
    given, losses = resource_of(service_name, resource), Losses(Reporter(on_error), destination)
    exporter, described = exporter_for(destination, "traces", options, given, losses)
    guard = Guard(exporter, limits_of(limits, destination), losses, policy)
    made = tracer_provider(described, sampler, [Batcher(guard)])
    share(made, policy)
    return made


def tracer_provider(
    resource: Resource, sampler: Sampler | None, processors: Iterable[SpanProcessor]
) -> TracerProvider:
    with variables.hidden():
        made = TracerProvider(sampler, resource, shutdown_on_exit=False, id_generator=_Ids())
    for processor in processors:
        made.add_span_processor(processor)
    exits.shut_down_at_exit(made)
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

    given, losses = resource_of(service_name, resource), Losses(Reporter(on_error), destination)
    exporter, described = exporter_for(destination, "metrics", options, given, losses)
    with variables.hidden():
        reader = PeriodicExportingMetricReader(exporter)
        made = MeterProvider([reader], described, shutdown_on_exit=False)
    exits.shut_down_at_exit(made)
    return made


def logger_provider(
    destination: str = "otlp",
    *,
    service_name: str | None = None,
    resource: Mapping[str, Any] | None = None,
    privacy: Privacy | None = None,
    on_error: OnError | None = None,
    **options: Any,
) -> Any:
    """The same for log records, which "otlp", "google", "xray" and "file" take."""
    policy = SharedPolicy(privacy)
    given, losses = resource_of(service_name, resource), Losses(Reporter(on_error), destination)
    exporter, described = exporter_for(destination, "logs", options, given, losses)
    batcher = logs_module("opentelemetry.sdk", ".export").BatchLogRecordProcessor
    queue = int(variables.read("OTEL_BLRP_MAX_QUEUE_SIZE") or _LOG_BATCH)
    batch = min(int(variables.read("OTEL_BLRP_MAX_EXPORT_BATCH_SIZE") or _LOG_BATCH), queue)
    with variables.hidden():
        made = logs_module("opentelemetry.sdk").LoggerProvider(described, shutdown_on_exit=False)
        sender = batcher(exporter, max_export_batch_size=batch)
    made.add_log_record_processor(_GatedRecords(sender, ForeignGate(policy, losses.report)))
    share(made, policy)
    exits.shut_down_at_exit(made)
    return made


class _GatedRecords:
    def __init__(self, sender: Any, gate: ForeignGate) -> None:
        self._send = getattr(sender, "on_emit", None) or sender.emit
        self._gate = gate
        self.force_flush, self.shutdown = sender.force_flush, sender.shutdown

    def enabled(self, *arguments: Any, **options: Any) -> bool:
        return True

    def on_emit(self, item: Any) -> None:
        if (admitted := self._gate.admit_record(item)) is not None:
            self._send(admitted)

    emit = on_emit  # its name before OpenTelemetry 1.35
