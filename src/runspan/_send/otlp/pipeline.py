"""Wires providers to their destinations, and closes them. Every set-up of runspan's uses this."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any

from opentelemetry import metrics
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from runspan._core.conventions import variables
from runspan._core.conventions.logs import logs_module
from runspan._core.faults import Reporter
from runspan._core.keep import Keep
from runspan._core.privacy.sharing import SharedPolicy, share
from runspan._send.otlp import providers
from runspan._send.otlp.destinations import Destination
from runspan._send.otlp.own_provider import OwnProvider, resource_of
from runspan._send.otlp.processors import SharedSpansToRoute, SpansToRoute
from runspan._send.otlp.routes import Route
from runspan._send.otlp.signals import Signal
from runspan._send.queue import exits
from runspan._send.queue.ledger import Ledger
from runspan._send.queue.sigterm import stop_handling_sigterm
from runspan._send.queue.worker import in_background

_API_MODULES = ("opentelemetry.metrics", "opentelemetry.logs", "opentelemetry._logs")


class Pipeline:
    """A tracer provider, its routes and their policy. A `Telemetry` that holds it closes it.

    Args:
        users_provider: the provider to add routes to. Without one, the pipeline makes its own.
        samples_all: ignores the sampler that the variables name.
        is_for_reading: ignores all the variables, since no span will leave.
        on_error: gets the routes' faults, in place of the `Telemetry`.
    """

    def __init__(
        self,
        service_name: str | None = None,
        users_provider: TracerProvider | None = None,
        *,
        samples_all: bool = False,
        is_for_reading: bool = False,
        on_error: Callable[[Exception], object] | None = None,
    ) -> None:
        theirs = getattr(users_provider, "resource", None)
        self.resource = resource_of(service_name, theirs and theirs.attributes, default="runspan")
        if is_for_reading:  # What is read must not seem to come from the reader's own service.
            self.resource = Resource({"service.name": "runspan"})
        self.policy = SharedPolicy(None)
        self.shares_provider = users_provider is not None
        self.routes: list[Route] = []
        self.processors: list[SpanProcessor] = []
        self.own_providers: list[Any] = []
        self._provider, self._service_name = users_provider, service_name
        self._kind = {"samples_all": samples_all, "is_for_reading": is_for_reading}
        self._on_error = on_error
        self._has_started = self._has_said_unsupported = False

    def send_spans(
        self,
        destination: Destination,
        keep: Keep | None = None,
        *,
        applies_policy: bool = True,
        waits: bool = False,
    ) -> SpansToRoute:
        """Adds a route for spans. `waits` lets an import wait for room in its queue."""
        route = self._add_route(destination, "traces", waits=waits)
        processor: SpansToRoute
        if self.shares_provider:
            if self._service_name:
                route.override_resource({"service.name": self._service_name})
            processor = SharedSpansToRoute(route, self.policy, keep, self._provider)
        else:
            policy = self.policy if applies_policy else None
            processor = SpansToRoute(
                route, policy, keep, scores_are_posted=destination.is_for_models
            )
        self.processors.append(processor)
        return processor

    def tracer_provider(self) -> TracerProvider:
        """The provider, which is made at the first call if the user has none."""
        if self._provider is None:
            self._provider = OwnProvider(self.resource, **self._kind)
            share(self._provider, self.policy)
            exits.shut_down_at_exit(self._provider)
            self.own_providers.append(self._provider)
        return self._provider

    def start(self) -> None:
        """Gives the provider its processors. That cannot be undone, so it comes last."""
        self._has_started = True
        for processor in self.processors:
            self.tracer_provider().add_span_processor(processor)

    def other_providers(self, destination: Destination, given: Mapping[str, Any]) -> dict[str, Any]:
        """Providers of metrics and log records for a `Telemetry`, where the user has none."""

        def is_wanted(signal: Signal, argument: str, global_one: object) -> bool:
            is_placeholder = type(global_one).__module__.startswith(_API_MODULES)
            is_off = (variables.read(f"OTEL_{signal.upper()}_EXPORTER") or "").lower() == "none"
            is_free = given.get(argument) is None and is_placeholder and not is_off
            return is_free and destination.sends_by_default(signal, self.resource)

        made: dict[str, Any] = {}
        if is_wanted("metrics", "meter_provider", metrics.get_meter_provider()):
            route = self._add_route(destination, "metrics")
            made["meter_provider"] = providers.private_meters_on(route)
        if is_wanted("logs", "logger_provider", logs_module("opentelemetry").get_logger_provider()):
            route = self._add_route(destination, "logs")
            made["logger_provider"] = providers.loggers_on(route, SharedPolicy(None))
        self.own_providers += made.values()
        return made

    def _add_route(self, destination: Destination, signal: Signal, *, waits: bool = False) -> Route:
        route = Route(
            destination,
            signal,
            resource=self.resource,
            report=Reporter(self._on_error),
            waits=waits,
            on_unsupported=None if signal == "traces" else self._say_unsupported,
        )
        self.routes.append(route)
        return route

    def _say_unsupported(self, route: Route) -> None:
        """Reports, once, that the receiver takes no metrics or no log records."""
        if not self._has_said_unsupported:
            self._has_said_unsupported = True
            route.ledger.report(
                "%s takes no %s, so they are not kept; OTEL_METRICS_EXPORTER=none and "
                "OTEL_LOGS_EXPORTER=none stop runspan from trying",
                route.ledger.where,
                route.ledger.what,
            )

    def report_to(self, report: Reporter) -> None:
        """Sends the faults of the routes for spans to a `Telemetry`'s reporter.

        The `Telemetry` finds the other routes through their providers.
        """
        for route in self.routes if self._on_error is None else ():
            if route.signal == "traces":
                route.ledger.report.forward_to(report)

    def ledgers(self, others: list[Ledger]) -> list[Ledger]:
        """The ledgers of the routes for spans and then `others`, without unused routes."""
        unused = {route.ledger for route in self.routes if route.is_off or route.is_unsupported}
        own = [route.ledger for route in self.routes if route.signal == "traces"]
        return [ledger for ledger in (*own, *others) if ledger not in unused]

    def stop_sampling(self) -> None:
        """Sends the undecided traces now, while their scores can still follow them."""
        for processor in self.processors:
            if isinstance(processor, SpansToRoute):
                processor.stop_sampling()

    def close(self, deadline: float) -> bool:
        """Closes all that it has made, side by side. False if that took too long."""
        stop_handling_sigterm(self)
        deadline = max(deadline, monotonic() + exits.GRACE_S)
        for route in self.routes:
            route.deadline = deadline
        closings = [provider.shutdown for provider in self.own_providers]
        if not self._has_started or self.shares_provider:
            closings += [processor.shutdown for processor in self.processors]
        jobs = [in_background(closing) for closing in closings]
        return sum(job.wait(deadline + exits.GRACE_S) for job in jobs) == len(jobs)
