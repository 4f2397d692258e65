"""The official OTLP exporters, set up so that a refusal or a partial success is heard."""

from __future__ import annotations

import importlib
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

import requests
from google.protobuf.message import DecodeError
from opentelemetry.util.re import parse_env_headers
from requests.structures import CaseInsensitiveDict

from runspan import forks
from runspan.delivery.counts import SinkError
from runspan.export import refusals, splitting
from runspan.export.losses import Losses
from runspan.otel import variables

Signal = Literal["traces", "metrics", "logs"]

_TRIED_AGAIN = (429, 502, 503, 504)


@dataclass(kw_only=True)
class Connection:
    """With no `headers`, those of the `OTEL_*` variables are sent if they are for this address.

    The two limits are for a request of metrics or log records.
    """

    url: str = field(repr=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    timeout_s: float | None = None
    session: requests.Session | None = None
    secrets: Sequence[str] = field(default=(), repr=False)
    most_bytes: int = 4 * 2**20
    most_items: int | None = None


def variable(name: str, signal: Signal | None = None) -> str | None:
    """An `OTEL_EXPORTER_OTLP_*` variable."""
    infix = f"{signal.upper()}_" if signal else ""
    return variables.read(f"OTEL_EXPORTER_OTLP_{infix}{name}")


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


def _headers_for_others(signal: Signal, connection: Connection) -> set[str]:
    """The variables' headers are a key to the variables' endpoint, and go to no other."""
    named = variable("ENDPOINT", signal) or variable("ENDPOINT")
    elsewhere = named is not None and _host(named) != _host(connection.url)
    if connection.headers is None and not elsewhere:
        return set()
    listed = variable("HEADERS", signal) or variable("HEADERS") or ""
    given = {name.lower() for name in connection.headers or ()}
    return set(parse_env_headers(listed, liberal=True)) - given


def _host(url: str) -> str:
    return public(url).split("://")[-1].partition("/")[0].lower()


class _Http:
    """Stands between the official exporter and its `requests` session."""

    def __init__(self, signal: Signal, losses: Losses, connection: Connection) -> None:
        service = _NAMES[signal].service
        protos = importlib.import_module(
            f"opentelemetry.proto.collector.{service}.v1.{service}_service_pb2"
        )
        self._request_type = getattr(protos, f"Export{service.title()}ServiceRequest")
        self._reply_type = getattr(protos, f"Export{service.title()}ServiceResponse")
        self._signal, self._losses, self._connection = signal, losses, connection
        self._withheld = _headers_for_others(signal, connection)
        self.session = connection.session or requests.Session()
        self._send: Callable[..., requests.Response] = self.session.request
        self.session.request = self._request  # type: ignore[method-assign,assignment]
        forks.watch(self)

    def after_fork(self) -> None:
        reconnect(self.session)

    def _request(self, *args: Any, data: bytes, **options: Any) -> requests.Response:
        headers = CaseInsensitiveDict({**self.session.headers, **(options.get("headers") or {})})
        options["headers"] = {**headers, **dict.fromkeys(self._withheld)}  # None removes one.
        if self._signal == "traces":  # The guard has sized these.
            return self._heard(args, data, options)
        options["headers"]["Content-Encoding"] = None
        if "Content-Encoding" in headers:
            data = zlib.decompress(data, wbits=zlib.MAX_WBITS | 32)  # gzip or deflate
        limits = {
            "most_bytes": self._connection.most_bytes,
            "most_items": self._connection.most_items,
        }
        responses = []
        for part in splitting.parts(self._request_type.FromString(data), **limits):
            responses.append(response := self._heard(args, part.SerializeToString(), options))
            if response.status_code in _TRIED_AGAIN and len(responses) == 1:
                break  # The exporter sends it all again, and nothing has arrived twice.
            if not response.ok:
                what = _NAMES[self._signal].rejected.replace("_", " ")
                self._losses.add(splitting.item_count(part), self._losses.cause or "", what)
        return responses[0]

    def _heard(self, args: Any, data: bytes, options: dict[str, Any]) -> requests.Response:
        losses = self._losses
        try:
            response = self._send(*args, data=data, **options)
        except Exception as error:
            losses.cause = cause_of(error)
            raise
        if response.status_code >= 300:
            losses.cause = refusals.of_response(response, self._connection.secrets)
            # The exporter would take a redirect for a success.
            response.status_code = max(response.status_code, 400)
        elif "protobuf" in response.headers.get("content-type", "protobuf"):
            try:
                _hear(self._reply_type.FromString(response.content), self._signal, losses)
            except DecodeError:
                losses.report("%s answered with something that is not OTLP", losses.destination)
        return response


def cause_of(error: Exception) -> str:
    """A request's failure by its class, since its text may hold an address with a password."""
    return str(error) if isinstance(error, SinkError) else type(error).__name__


def reconnect(session: requests.Session) -> None:
    """A forked child must not write to its parent's connections."""
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter())


def over_http(signal: Signal, losses: Losses, connection: Connection) -> Any:
    return _official("http", signal)(
        endpoint=connection.url,
        headers=connection.headers and dict(connection.headers),
        timeout=connection.timeout_s,
        session=_Http(signal, losses, connection).session,
    )


def over_grpc(signal: Signal, losses: Losses, connection: Connection) -> Any:
    import grpc

    withheld = _headers_for_others(signal, connection)
    given = tuple((name.lower(), value) for name, value in (connection.headers or {}).items())
    options = {
        "endpoint": connection.url,
        "headers": given or None,
        "timeout": connection.timeout_s,
    }

    class Stub:
        def __init__(self, stub: Any) -> None:
            self._stub = stub

        def Export(self, request: Any, metadata: Any = None, **options: Any) -> Any:
            metadata = [(name, value) for name, value in metadata or () if name not in withheld]
            parts = [request]
            if signal != "traces":
                parts = [
                    *splitting.parts(request, most_bytes=connection.most_bytes, most_items=None)
                ]
            for part in parts:
                try:
                    reply = self._stub.Export(part, metadata=metadata, **options)
                except grpc.RpcError as error:
                    secrets = [value for _, value in metadata]
                    status = f"gRPC {error.code().name}"
                    losses.cause = refusals.quoted(status, error.details(), secrets)
                    raise
                _hear(reply, signal, losses)
            return reply

    class Exporter(_official("grpc", signal)):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__(**options)
            self._process_id = os.getpid()

        def export(self, *args: Any, **kwargs: Any) -> Any:
            if self._process_id != os.getpid():  # The channel is the parent's.
                Exporter.__init__(self)
            return super().export(*args, **kwargs)

        # The exporter throws the reply away, and makes a new stub whenever it reconnects.
        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, Stub(value) if name == "_client" and value else value)

    return Exporter()
