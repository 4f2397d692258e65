"""`runspan.connect`: a `Telemetry` with all that one destination needs."""

from __future__ import annotations

import importlib.util
import inspect
from collections.abc import Mapping
from time import monotonic
from typing import Any

from opentelemetry import metrics
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider

from runspan import arguments
from runspan.backends.posting import ScoreSink
from runspan.backends.server import Server, server_of
from runspan.beside import Beside
from runspan.export import providers
from runspan.export.destinations import DESTINATIONS, Destination, destination_of
from runspan.export.processors import SpansToRoute
from runspan.export.routes import Route
from runspan.export.signals import Signal
from runspan.faults import Reporter
from runspan.otel import names as n
from runspan.otel import private_content, variables
from runspan.otel.logs import logs_module
from runspan.otel.profiles import BACKENDS
from runspan.outbox import exits
from runspan.outbox.ledger import Ledger
from runspan.outbox.sigterm import handle_sigterm, stop_handling_sigterm
from runspan.outbox.worker import in_background
from runspan.privacy.sharing import SharedPolicy, share
from runspan.telemetry import Telemetry

NAMES = (*BACKENDS, *DESTINATIONS)
_API_MODULES = ("opentelemetry.metrics", "opentelemetry.logs", "opentelemetry._logs")


def destination_named(
    name: str, service_name: str | None, options: Mapping[str, Any]
) -> Destination:
    arguments.one_of("name", name, NAMES)
    if name in BACKENDS:
        return server_of(name, {"service_name": service_name, **options})
    return destination_of(name, "traces", options)


def settings_for(destination: Destination | None, *, shares_spans: bool = False) -> dict[str, Any]:
    """What a destination asks of a `Telemetry`."""
    if not isinstance(destination, Server):
        return {"sinks": []}
    return {
        "profile": destination.name,
        "prices": destination.wants_prices and importlib.util.find_spec("genai_prices") is not None,
        "sinks": [ScoreSink(destination, shares_spans=shares_spans)],
    }


def connect(
    name: str,
    *,
    endpoint: str | None = None,
    service_name: str | None = None,
    tracer_provider: TracerProvider | None = None,
    sigterm: bool = True,
    **telemetry_arguments: Any,
) -> Telemetry:
    """A `Telemetry` that sends to one destination.

    Args:
        name: "phoenix", "mlflow" or "langfuse", where scores arrive as that back end's scores, or
            any destination of `runspan.export.provider`. "otlp" and "google" also get metrics and
            log records, unless a provider for those is given or is set globally.
        endpoint: the server's address. Without it, the destination's usual environment variable is
            read, as those for its keys always are.
        service_name: names the service, and the Phoenix project or the MLflow experiment.
        tracer_provider: your own provider, which gains the route to the destination until `close`.
            Its other exporters get the same spans without content. Without a provider, `connect`
            makes one and closes it.
        sigterm: if SIGTERM would kill the process outright, first ends the open scopes and sends
            for up to two seconds. The application's handlers are left as they are. False leaves
            signals wholly alone.
        **telemetry_arguments: those of `Telemetry`, such as `privacy=`, and the destination's own
            options, such as `headers=` or `path=`.

    It raises over a wrong name, a missing key or a missing extra. It does not contact the server.
    """
    if "tracer" in telemetry_arguments:
        raise TypeError("connect needs a provider to add its route to; give tracer_provider=")
    wanted = "a TracerProvider of the OpenTelemetry SDK"
    arguments.has_method("tracer_provider", tracer_provider, "add_span_processor", wanted)
    arguments.one_of("sigterm", sigterm, (True, False))
    known = inspect.signature(Telemetry).parameters
    given = {key: value for key, value in telemetry_arguments.items() if key in known}
    options = {key: value for key, value in telemetry_arguments.items() if key not in known}
    if endpoint is not None:
        options["endpoint"] = endpoint
    destination = destination_named(name, service_name, options)
    connected = _Connected(destination, service_name, tracer_provider, given)
    if sigterm:
        handle_sigterm(connected)
    return connected


_shared_routes: Beside[dict[str, list[Route]]] = Beside()


class _SharedSpansToRoute(SpansToRoute):
    """On the user's provider. A score's span is for its other exporters, if the score is posted."""

    def __init__(
        self, route: Route, policy: SharedPolicy, provider: object, destination: Destination
    ) -> None:
        super().__init__(route, policy)
        self._posts_scores = isinstance(destination, Server)
        if (by_destination := _shared_routes.get(provider)) is None:
            _shared_routes.put(provider, by_destination := {})
        same = by_destination.setdefault(destination.identity(route.ledger.where), [])
        same[:] = [*(earlier for earlier in same if not earlier.is_closed), route]
        self._same_destination = same

    def _is_in_use(self) -> bool:
        """Whether this is the newest open route to its destination. A notebook makes several."""
        for route in reversed(self._same_destination):
            if not route.is_closed:
                return route is self._route
        return False

    def on_end(self, span: ReadableSpan) -> None:
        private_content.keep_alive(span)
        is_score = span.parent and (span.attributes or {}).get(n.RUNSPAN_SCOPE) == "evaluation"
        if self._is_in_use() and not (is_score and self._posts_scores):
            super().on_end(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """A loss of ours is no reason for the SDK to pass over the processors after this one."""
        return self._route.wait((timeout_millis or 0) / 1000)


class _Connected(Telemetry):
    def __init__(
        self,
        destination: Destination,
        service_name: str | None,
        users_provider: TracerProvider | None,
        given: dict[str, Any],
    ) -> None:
        self._route_report = Reporter()
        self._routes: list[Route] = []
        self._own_providers: list[Any] = []
        self._has_noticed = False
        self._has_destination, self._shares_provider = True, users_provider is not None
        policy, resource = SharedPolicy(None), _resource_of(users_provider, service_name)
        route = self._add_route(destination, "traces", resource)
        settings = settings_for(destination, shares_spans=users_provider is not None)
        settings |= given | {"sinks": [*settings["sinks"], *(given.get("sinks") or ())]}
        try:
            settings |= self._other_signals(destination, resource, given)
            provider = users_provider or self._own_provider(route, policy)
            super().__init__(provider, **settings)
        except Exception:
            self._close_own_parts(monotonic())
            raise
        self._route_report.forward_to(self._report)
        if users_provider is not None:
            gate = self._engine.gate
            if given.get("privacy") is not None or gate.allows_any:
                policy = SharedPolicy(gate.policy)
            self._follow_policy(policy)
            if service_name:
                route.override_resource({"service.name": service_name})
            processor = _SharedSpansToRoute(route, policy, users_provider, destination)
            users_provider.add_span_processor(processor)

    def _add_route(self, destination: Destination, signal: Signal, resource: Resource) -> Route:
        route = Route(
            destination,
            signal,
            resource=resource,
            report=self._route_report,
            on_unsupported=None if signal == "traces" else self._notice_unsupported,
        )
        self._routes.append(route)
        return route

    def _own_provider(self, route: Route, policy: SharedPolicy) -> TracerProvider:
        made = providers.tracer_provider(route.resource, None, [SpansToRoute(route, policy)])
        share(made, policy)
        self._own_providers.append(made)
        return made

    def _other_signals(
        self, destination: Destination, resource: Resource, given: Mapping[str, Any]
    ) -> dict[str, Any]:
        def is_wanted(signal: Signal, argument: str, global_one: object) -> bool:
            is_stand_in = type(global_one).__module__.startswith(_API_MODULES)
            is_off = (variables.read(f"OTEL_{signal.upper()}_EXPORTER") or "").lower() == "none"
            is_free = given.get(argument) is None and is_stand_in and not is_off
            return is_free and destination.takes_unasked(signal, resource)

        made: dict[str, Any] = {}
        if is_wanted("metrics", "meter_provider", metrics.get_meter_provider()):
            route = self._add_route(destination, "metrics", resource)
            made["meter_provider"] = providers.private_meters_on(route)
        if is_wanted("logs", "logger_provider", logs_module("opentelemetry").get_logger_provider()):
            route = self._add_route(destination, "logs", resource)
            made["logger_provider"] = providers.loggers_on(route, SharedPolicy(None))
        self._own_providers += made.values()
        return made

    def _notice_unsupported(self, route: Route) -> None:
        if not self._has_noticed:
            self._has_noticed = True
            self._report(
                "%s takes no %s, so they are not kept; OTEL_METRICS_EXPORTER=none and "
                "OTEL_LOGS_EXPORTER=none stop runspan from trying",
                route.ledger.where,
                route.ledger.what,
            )

    def _ledgers(self) -> list[Ledger]:
        unused = {route.ledger for route in self._routes if route.is_off or route.is_unsupported}
        ledgers = [self._routes[0].ledger, *super()._ledgers()]
        return [ledger for ledger in ledgers if ledger not in unused]

    def _close_own_parts(self, deadline: float) -> bool:
        stop_handling_sigterm(self)
        deadline = max(deadline, monotonic() + exits.GRACE_S)
        for route in self._routes:
            route.deadline = deadline
        closings = [provider.shutdown for provider in self._own_providers]
        if not any(isinstance(provider, TracerProvider) for provider in self._own_providers):
            closings.append(self._routes[0].close)
        jobs = [in_background(closing) for closing in closings]
        return sum(job.wait(deadline + exits.GRACE_S) for job in jobs) == len(jobs)


def _resource_of(provider: TracerProvider | None, service_name: str | None) -> Resource:
    theirs = getattr(provider, "resource", None)
    return providers.resource_of(service_name, theirs and theirs.attributes, default="runspan")
