"""The official OTLP exporters, set up so that a refusal or a partial success is heard."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

import requests
from google.protobuf.message import DecodeError

from runspan.export.losses import Losses
from runspan.faults import class_name

Signal = Literal["traces", "metrics", "logs"]


class _Names(NamedTuple):
    modules: tuple[str, ...]  # the newest name first
    exporter: str
    service: str
    rejected: str


_NAMES: dict[Signal, _Names] = {
    "traces": _Names(("trace_exporter",), "OTLPSpanExporter", "trace", "spans"),
    "metrics": _Names(("metric_exporter",), "OTLPMetricExporter", "metrics", "data_points"),
    "logs": _Names(("log_exporter", "_log_exporter"), "OTLPLogExporter", "logs", "log_records"),
}


def public(url: str) -> str:
    """The URL without credentials, query or fragment."""
    parts = urlsplit(url if "://" in url else f"//{url}")
    return (
        parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="")
        .geturl()
        .lstrip("/")
    )


def _official(protocol: str, signal: Signal) -> Any:
    package, names = f"opentelemetry.exporter.otlp.proto.{protocol}", _NAMES[signal]
    try:
        module = importlib.import_module(f"{package}.{names.modules[0]}")
    except ImportError:
        module = importlib.import_module(f"{package}.{names.modules[-1]}")
    return getattr(module, names.exporter)


def _hear(reply: Any, signal: Signal, losses: Losses) -> None:
    what, partial = _NAMES[signal].rejected, reply.partial_success
    said = ascii(partial.error_message[:200])
    if (rejected := getattr(partial, f"rejected_{what}")) > 0:
        losses.add(rejected, f"it rejected them, saying {said}", what.replace("_", " "))
    elif partial.error_message:
        losses.report("%s warns: %s", losses.destination, said)


def over_http(
    signal: Signal,
    losses: Losses,
    endpoint: str,
    headers: Mapping[str, str] | None,
    timeout_s: float | None,
    session: requests.Session | None = None,
) -> Any:
    service = _NAMES[signal].service
    protos = importlib.import_module(
        f"opentelemetry.proto.collector.{service}.v1.{service}_service_pb2"
    )
    reply_type = getattr(protos, f"Export{service.title()}ServiceResponse")
    session = session or requests.Session()
    request = session.request

    def heard(*args: Any, **options: Any) -> requests.Response:
        try:
            response = request(*args, **options)
        except Exception as error:
            losses.cause = class_name(error).rpartition(".")[2]
            raise
        losses.cause = f"HTTP {response.status_code}"
        if 300 <= response.status_code < 400:  # The exporter would take it for a success.
            response.status_code = 400
        elif response.ok and "protobuf" in response.headers.get("content-type", "protobuf"):
            try:
                _hear(reply_type.FromString(response.content), signal, losses)
            except DecodeError:
                losses.report("%s answered with something that is not OTLP", losses.destination)
        return response

    session.request = heard  # type: ignore[method-assign]
    options = {"endpoint": endpoint, "headers": headers and dict(headers), "timeout": timeout_s}
    return _official("http", signal)(**options, session=session)


def over_grpc(
    signal: Signal,
    losses: Losses,
    endpoint: str,
    headers: Mapping[str, str] | None,
    timeout_s: float | None,
) -> Any:
    import grpc

    class Stub:
        def __init__(self, stub: Any) -> None:
            self._stub = stub

        def Export(self, *args: Any, **options: Any) -> Any:
            try:
                reply = self._stub.Export(*args, **options)
            except grpc.RpcError as error:
                losses.cause = f"gRPC {error.code().name}"
                raise
            _hear(reply, signal, losses)
            return reply

    # The exporter throws the reply away, and makes a new stub whenever it reconnects.
    class Exporter(_official("grpc", signal)):  # type: ignore[misc]
        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, Stub(value) if name == "_client" and value else value)

    metadata = headers and tuple((name.lower(), value) for name, value in headers.items())
    return Exporter(endpoint=endpoint, headers=metadata or None, timeout=timeout_s)
