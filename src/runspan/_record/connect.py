"""`runspan.connect`: a `Telemetry` with all that one destination needs."""

from __future__ import annotations

import importlib.util
import inspect
from collections.abc import Mapping
from time import monotonic
from typing import Any

from opentelemetry.sdk.trace import TracerProvider

from runspan._core import arguments
from runspan._core.conventions.profiles import BACKENDS
from runspan._core.keep import Keep, check_keep
from runspan._record.telemetry import Telemetry
from runspan._send.backends.posting import ScoreSink
from runspan._send.backends.server import Server, server_of
from runspan._send.otlp.destinations import DESTINATIONS, Destination, destination_of
from runspan._send.otlp.pipeline import Pipeline
from runspan._send.otlp.tail_sampling import TailSampler
from runspan._send.queue.sigterm import handle_sigterm

NAMES = (*BACKENDS, *DESTINATIONS)


def destination_named(
    name: str, service_name: str | None, options: Mapping[str, Any]
) -> Destination:
    """The back end or the OTLP destination called `name`, made with the user's options."""
    arguments.one_of("name", name, NAMES)
    if name in BACKENDS:
        return server_of(name, {"service_name": service_name, **options})
    return destination_of(name, "traces", options)


def settings_for(
    destination: Destination | None,
    *,
    shares_spans: bool = False,
    sampler: TailSampler | None = None,
) -> dict[str, Any]:
    """The arguments for `Telemetry` that a destination needs, such as its profile."""
    if not isinstance(destination, Server):
        return {"sinks": []}
    return {
        "profile": destination.name,
        "prices": destination.wants_prices and _has_prices(),
        "sinks": [ScoreSink(destination, shares_spans=shares_spans, sampler=sampler)],
    }


def _has_prices() -> bool:
    return importlib.util.find_spec("genai_prices") is not None


def connect(
    name: str,
    *,
    endpoint: str | None = None,
    service_name: str | None = None,
    tracer_provider: TracerProvider | None = None,
    keep: Keep | None = None,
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
        keep: sends this destination only a share of the ordinary runs, and every run that matters.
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
    check_keep(keep)
    known = inspect.signature(Telemetry).parameters
    given = {key: value for key, value in telemetry_arguments.items() if key in known}
    options = {key: value for key, value in telemetry_arguments.items() if key not in known}
    if endpoint is not None:
        options["endpoint"] = endpoint
    destination = destination_named(name, service_name, options)
    pipeline = Pipeline(service_name, tracer_provider)
    try:
        telemetry = _telemetry_on(pipeline, destination, keep, given)
    except Exception:
        pipeline.close(monotonic())
        raise
    if sigterm:
        handle_sigterm(pipeline)
    return telemetry


def _telemetry_on(
    pipeline: Pipeline, destination: Destination, keep: Keep | None, given: dict[str, Any]
) -> Telemetry:
    sampler = pipeline.send_spans(destination, keep).sampler
    settings = settings_for(destination, shares_spans=pipeline.shares_provider, sampler=sampler)
    if keep is not None and keep.costlier_than is not None:
        settings["prices"] = _has_prices()  # Few providers report a cost.
    sinks = [*settings["sinks"], *(given.get("sinks") or ())]
    settings |= given | {"sinks": sinks} | pipeline.other_providers(destination, given)
    return Telemetry._on(pipeline, **settings)
