"""`runspan.connect`: a `Telemetry` with all that one destination needs."""

from __future__ import annotations

import importlib.util
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from runspan import arguments
from runspan.backends.posting import ScoreSink
from runspan.backends.server import server_of
from runspan.export import providers
from runspan.export.batching import Batcher
from runspan.export.destinations import DESTINATIONS
from runspan.export.guard import Guard
from runspan.export.limits import LIMITS, Limits
from runspan.export.losses import Losses
from runspan.faults import Reporter
from runspan.otel import variables
from runspan.otel.profiles import BACKENDS
from runspan.privacy.sharing import SharedPolicy, share
from runspan.telemetry import Telemetry

NAMES = (*BACKENDS, *DESTINATIONS)


class Route(NamedTuple):
    """The way to one destination, and what it asks of a `Telemetry`."""

    exporter: Any
    resource: Resource
    limits: Limits
    profile: str | None = None
    sinks: tuple[ScoreSink, ...] = ()
    prices: bool = False


def route_to(
    name: str, service_name: str | None, options: Mapping[str, Any], losses: Losses
) -> Route:
    arguments.one_of("name", name, NAMES)
    resource = providers.resource_of(service_name, None, default="runspan")
    if name not in BACKENDS:
        exporter, resource = providers.exporter_for(name, "traces", options, resource, losses)
        return Route(exporter=exporter, resource=resource, limits=LIMITS[name])
    server = server_of(name, {"service_name": service_name, **options})
    with variables.hidden():
        return Route(
            resource=resource.merge(Resource(server.resource("traces", resource.attributes))),
            exporter=server.exporter("traces", losses),
            limits=server.limits,
            profile=name,
            sinks=(ScoreSink(server),),
            prices=server.wants_prices and importlib.util.find_spec("genai_prices") is not None,
        )


def connect(
    name: str,
    *,
    endpoint: str | None = None,
    service_name: str | None = None,
    **telemetry_arguments: Any,
) -> Telemetry:
    """A `Telemetry` that sends to one destination, with a provider of its own, which it closes.

    Args:
        name: "phoenix", "mlflow" or "langfuse", where scores arrive as that back end's scores, or
            any destination of `runspan.export.provider`.
        endpoint: the server's address. Without it, the destination's usual environment variable is
            read, as those for its keys always are.
        service_name: names the service, and the Phoenix project or the MLflow experiment.
        **telemetry_arguments: those of `Telemetry`, such as `privacy=`, and the destination's own
            options, such as `headers=` or `path=`.

    It raises over a wrong name, a missing key or a missing extra. It does not contact the server.
    """
    if telemetry_arguments.keys() & {"tracer", "tracer_provider"}:
        raise TypeError("connect makes the provider; for one of your own, use Telemetry(profile=)")
    known = inspect.signature(Telemetry).parameters
    given = {key: value for key, value in telemetry_arguments.items() if key in known}
    options = {key: value for key, value in telemetry_arguments.items() if key not in known}
    if endpoint is not None:
        options["endpoint"] = endpoint
    losses = Losses(Reporter(given.get("on_error")), name)
    route = route_to(name, service_name, options, losses)
    policy = SharedPolicy(None)
    batcher = Batcher(Guard(route.exporter, route.limits, losses, policy))
    provider = providers.tracer_provider(route.resource, None, [batcher])
    share(provider, policy)
    defaults = {"profile": route.profile, "prices": route.prices}
    sinks = [*route.sinks, *(given.get("sinks") or ())]
    try:
        return _Connected(provider, losses, **defaults | given | {"sinks": sinks})
    except Exception:
        provider.shutdown()
        raise


class _Connected(Telemetry):
    def __init__(self, provider: TracerProvider, losses: Losses, **arguments: Any) -> None:
        self._own_provider, self._losses = provider, losses
        super().__init__(provider, **arguments)
        losses.report = self._report

    def _close_own_parts(self) -> bool:
        self._own_provider.shutdown()
        return not self._losses.count
