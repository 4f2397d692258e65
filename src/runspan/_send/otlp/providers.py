"""Providers for users who have none. None of them is installed as the global one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Sampler

from runspan._core.conventions.logs import logs_module
from runspan._core.faults import Reporter
from runspan._core.keep import Keep, check_keep
from runspan._core.privacy.policy import Privacy
from runspan._core.privacy.sharing import SharedPolicy, share
from runspan._send.otlp.destinations import destination_of
from runspan._send.otlp.limits import Limits, limits_of
from runspan._send.otlp.own_provider import (
    COUNT,
    LENGTH,
    UNSET,
    id_generator,
    limit,
    resource_of,
    span_limits,
)
from runspan._send.otlp.processors import RecordsToRoute, SpansToRoute
from runspan._send.otlp.routes import Route
from runspan._send.otlp.signals import Signal
from runspan._send.queue import accounts, exits

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics import MeterProvider

OnError = Callable[[Exception], object]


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
    keep: Keep | None = None,
    on_error: OnError | None = None,
    **options: Any,
) -> TracerProvider:
    """A provider that sends to "otlp", "jaeger", "tempo", "google", "xray" or "file".

    `options` are the destination's own, such as `endpoint=`, `project=` or `path=`. `privacy`,
    `limits` and `on_error` are those of `guard`. A `Privacy` need be given only once, here or to
    the `Telemetry`. With `keep`, only the traces that it chooses are sent.
    """
    check_keep(keep)
    policy, described = SharedPolicy(privacy), resource_of(service_name, resource)
    route = _route(destination, "traces", options, described, on_error, limits)
    made = TracerProvider(
        sampler,
        route.resource,
        shutdown_on_exit=False,
        id_generator=id_generator(),
        span_limits=span_limits(),
    )
    made.add_span_processor(SpansToRoute(route, policy, keep))
    exits.shut_down_at_exit(made)
    share(made, policy)
    accounts.register(made, route.ledger)
    return made


def meter_provider(
    destination: str = "otlp",
    *,
    service_name: str | None = None,
    resource: Mapping[str, Any] | None = None,
    on_error: OnError | None = None,
    **options: Any,
) -> MeterProvider:
    """A meter provider that sends to "otlp", "google" or "file".

    `options` are the destination's own, such as `endpoint=`, `project=` or `path=`. What is lost is
    reported to `on_error`. The provider is shut down when the process exits.
    """
    described = resource_of(service_name, resource)
    return meters_on(_route(destination, "metrics", options, described, on_error))


def meters_on(route: Route) -> MeterProvider:
    """A meter provider of the SDK that exports to the route."""
    from runspan._send.otlp.metrics import sdk_provider_on

    made = sdk_provider_on(route)
    accounts.register(made, route.ledger)
    exits.shut_down_at_exit(made)
    return made


def private_meters_on(route: Route) -> Any:
    """A provider for runspan's metrics alone. It is the SDK's only if a variable asks for more."""
    from runspan._send.otlp.metric_totals import MetricTotals
    from runspan._send.otlp.metrics import needs_the_sdk

    if needs_the_sdk():
        return meters_on(route)
    made = MetricTotals(route)
    accounts.register(made, route.ledger)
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
    """A logger provider that sends to "otlp", "google", "xray" or "file".

    `options` are the destination's own, such as `endpoint=`, `log_group=` or `path=`. Records obey
    `privacy`, and what is lost is reported to `on_error`. The provider is shut down when the
    process exits.
    """
    policy, described = SharedPolicy(privacy), resource_of(service_name, resource)
    return loggers_on(_route(destination, "logs", options, described, on_error), policy)


def loggers_on(route: Route, policy: SharedPolicy) -> Any:
    """A logger provider of the SDK that exports to the route, under `policy`."""
    sdk, options = logs_module("opentelemetry.sdk"), {}
    if "log_record_limits" in inspect.signature(sdk.LoggerProvider).parameters:
        options["log_record_limits"] = sdk.LogRecordLimits(
            max_attributes=limit(COUNT),
            max_attribute_length=limit(LENGTH, default=UNSET),
            max_log_record_attributes=limit(f"LOGRECORD_{COUNT}", COUNT),
            max_log_record_attribute_length=limit(f"LOGRECORD_{LENGTH}", LENGTH, default=UNSET),
        )
    made = sdk.LoggerProvider(route.resource, shutdown_on_exit=False, **options)
    made.add_log_record_processor(RecordsToRoute(route, policy))
    share(made, policy)
    accounts.register(made, route.ledger)
    exits.shut_down_at_exit(made)
    return made
