"""Providers for users who have none. None of them is installed as the global one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Sampler

from runspan.export.destinations import destination_of
from runspan.export.limits import Limits, limits_of
from runspan.export.processors import RecordsToRoute, SpansToRoute
from runspan.export.routes import Route
from runspan.export.signals import Signal
from runspan.faults import Reporter
from runspan.otel import ids, variables
from runspan.otel.logs import logs_module
from runspan.outbox import accounts, exits
from runspan.privacy.policy import Privacy
from runspan.privacy.redaction import Redactor
from runspan.privacy.sharing import SharedPolicy, share
from runspan.randomness import random_bits
from runspan.traces.spans import thawed

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics import MeterProvider

OnError = Callable[[Exception], object]
_COUNT, _LENGTH, _UNSET = "ATTRIBUTE_COUNT", "ATTRIBUTE_VALUE_LENGTH", SpanLimits.UNSET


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


def _route(
    name: str,
    signal: Signal,
    options: Mapping[str, Any],
    resource: Resource,
    on_error: OnError | None,
    limits: Limits | str | None = None,
) -> Route:
    own_limits = None if limits is None else limits_of(limits)
    destination, report = destination_of(name, signal, options), Reporter(on_error)
    return Route(destination, signal, resource=resource, report=report, limits=own_limits)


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
    policy, described = SharedPolicy(privacy), resource_of(service_name, resource)
    route = _route(destination, "traces", options, described, on_error, limits)
    made = tracer_provider(route.resource, sampler, [SpansToRoute(route, policy)])
    share(made, policy)
    accounts.keep(made, route.ledger)
    return made


def tracer_provider(
    resource: Resource, sampler: Sampler | None, processors: Iterable[SpanProcessor]
) -> TracerProvider:
    made = TracerProvider(
        sampler, resource, shutdown_on_exit=False, id_generator=_Ids(), span_limits=_span_limits()
    )
    for processor in processors:
        made.add_span_processor(processor)
    exits.shut_down_at_exit(made)
    return made


def _limit(*names: str, default: int = 128) -> int:
    """The SDK would raise over a bad variable, which its specification says to pass over."""
    values = (variables.integer(f"OTEL_{name}_LIMIT") for name in names)
    return next((value for value in values if value is not None), default)


def _span_limits() -> SpanLimits:
    return SpanLimits(
        max_attributes=_limit(_COUNT),
        max_events=_limit("SPAN_EVENT_COUNT"),
        max_links=_limit("SPAN_LINK_COUNT"),
        max_span_attributes=_limit(f"SPAN_{_COUNT}", _COUNT),
        max_event_attributes=_limit(f"EVENT_{_COUNT}", _COUNT),
        max_link_attributes=_limit(f"LINK_{_COUNT}", _COUNT),
        max_attribute_length=_limit(_LENGTH, default=_UNSET),
        max_span_attribute_length=_limit(f"SPAN_{_LENGTH}", _LENGTH, default=_UNSET),
    )


def meter_provider(
    destination: str = "otlp",
    *,
    service_name: str | None = None,
    resource: Mapping[str, Any] | None = None,
    on_error: OnError | None = None,
    **options: Any,
) -> MeterProvider:
    """The same for metrics, which "otlp", "google" and "file" take."""
    described = resource_of(service_name, resource)
    return meters_on(_route(destination, "metrics", options, described, on_error))


def meters_on(route: Route) -> MeterProvider:
    from runspan.export.metrics import sdk_provider_on

    made = sdk_provider_on(route)
    accounts.keep(made, route.ledger)
    exits.shut_down_at_exit(made)
    return made


def private_meters_on(route: Route) -> Any:
    """A provider for runspan's metrics alone. It is the SDK's only if a variable asks for more."""
    from runspan.export.metric_totals import MetricTotals
    from runspan.export.metrics import needs_the_sdk

    if needs_the_sdk():
        return meters_on(route)
    made = MetricTotals(route)
    accounts.keep(made, route.ledger)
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
    policy, described = SharedPolicy(privacy), resource_of(service_name, resource)
    return loggers_on(_route(destination, "logs", options, described, on_error), policy)


def loggers_on(route: Route, policy: SharedPolicy) -> Any:
    sdk, options = logs_module("opentelemetry.sdk"), {}
    if "log_record_limits" in inspect.signature(sdk.LoggerProvider).parameters:
        options["log_record_limits"] = sdk.LogRecordLimits(
            max_attributes=_limit(_COUNT),
            max_attribute_length=_limit(_LENGTH, default=_UNSET),
            max_log_record_attributes=_limit(f"LOGRECORD_{_COUNT}", _COUNT),
            max_log_record_attribute_length=_limit(f"LOGRECORD_{_LENGTH}", _LENGTH, default=_UNSET),
        )
    made = sdk.LoggerProvider(route.resource, shutdown_on_exit=False, **options)
    made.add_log_record_processor(RecordsToRoute(route, policy))
    share(made, policy)
    accounts.keep(made, route.ledger)
    exits.shut_down_at_exit(made)
    return made
