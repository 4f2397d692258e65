"""Each destination's options, address and credentials. A wrong or missing one raises."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, TypeVar
from urllib.parse import urlsplit

import requests
from opentelemetry.sdk.resources import Resource

from runspan import arguments, extras
from runspan.export import transports
from runspan.export.json_file import JsonFileExporter
from runspan.export.losses import Losses
from runspan.export.transports import Connection, Signal, variable
from runspan.otel import variables
from runspan.sinks import aws
from runspan.sinks.appending import StrPath

D = TypeVar("D", bound="Destination")

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~\w-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"([!-~]([ -~]*[!-~])?)?")
_REGION = re.compile(r"[a-z0-9-]+")
_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_GOOGLE_LOCATIONS = ("location", "cloud.availability_zone", "cloud.region")
_GOOGLE_POINTS = 200
_CLOUDWATCH_BYTES = 1_048_576


def endpoint_from_environment(signal: Signal) -> str | None:
    own, base = variable("ENDPOINT", signal), variable("ENDPOINT")
    for url in filter(None, (own, base and f"{base.rstrip('/')}/v1/{signal}")):
        try:
            check_url(url)
        except ValueError:
            variables.ignore("An OTEL_EXPORTER_OTLP endpoint")
        else:
            return url
    return None


def check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(
            f"the endpoint {transports.public(url)!r} must be an http:// or https:// URL"
        )


def check_headers(headers: Mapping[str, str] | None) -> None:
    arguments.has_method("headers", headers, "items", "a mapping of names to text")
    for name, value in (headers or {}).items():
        if not (
            _HEADER_NAME.fullmatch(name)
            and isinstance(value, str)
            and _HEADER_VALUE.fullmatch(value)
        ):
            raise ValueError(
                f"the header {name!r} must be one line of ASCII, with no space around it"
            )


class Destination:
    signals: ClassVar[tuple[Signal, ...]] = ("traces", "metrics", "logs")

    def resource(self, signal: Signal, given: Mapping[str, Any]) -> dict[str, str]:
        """What the destination needs in the resource, beyond what is `given`."""
        return {}

    def exporter(self, signal: Signal, losses: Losses) -> Any:
        raise NotImplementedError


@dataclass
class File(Destination):
    path: StrPath = "runspan-trace.otlp.json"

    def exporter(self, signal: Signal, losses: Losses) -> Any:
        losses.destination = os.fspath(self.path)
        if signal == "traces":
            return JsonFileExporter(self.path)
        from runspan.export.signal_files import LogFile, MetricFile

        return MetricFile(self.path) if signal == "metrics" else LogFile(self.path)


@dataclass(eq=False)
class Remote(Destination):
    endpoint: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    timeout_s: float | None = None

    def __post_init__(self) -> None:
        check_headers(self.headers)
        if self.timeout_s is not None:
            arguments.positive("timeout_s", self.timeout_s)

    def _url(self, signal: Signal) -> str | None:
        """An endpoint with no path, or with that of another signal, gets the signal's."""
        if not self.endpoint:
            return None
        parts = urlsplit(self.endpoint)
        path = re.sub(r"(^/?|/v1/(traces|metrics|logs))$", f"/v1/{signal}", parts.path, count=1)
        return parts._replace(path=path).geturl() if parts.netloc else self.endpoint

    def _over_http(self, signal: Signal, losses: Losses, url: str, **more: Any) -> Any:
        check_url(url)
        losses.destination = transports.public(url)
        connection = Connection(url=url, headers=self.headers, timeout_s=self.timeout_s, **more)
        return transports.over_http(signal, losses, connection)


@dataclass
class Otlp(Remote):
    protocol: str | None = None

    def exporter(self, signal: Signal, losses: Losses) -> Any:
        named = variable("PROTOCOL", signal) or variable("PROTOCOL") or "http"
        protocol = self.protocol or named.lower()
        arguments.one_of("protocol", protocol, ("http/protobuf", "http", "grpc"))
        if protocol != "grpc":
            url = self._url(signal) or endpoint_from_environment(signal)
            return self._over_http(signal, losses, url or f"http://localhost:4318/v1/{signal}")
        address = self.endpoint or variable("ENDPOINT", signal) or variable("ENDPOINT")
        address = address or "http://localhost:4317"
        losses.destination = transports.public(address)
        connection = Connection(url=address, headers=self.headers, timeout_s=self.timeout_s)
        return transports.over_grpc(signal, losses, connection)


class TraceStore(Otlp):
    signals = ("traces",)


@dataclass
class Google(Remote):
    project: str | None = None
    region: str | None = None
    credentials: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        auth = extras.require("google.auth", "google")
        if self.region is not None and not _REGION.fullmatch(self.region):
            raise ValueError(f"region={self.region!r} is not a name such as 'europe-west1'")
        found = None
        if self.credentials is None:
            try:
                self.credentials, found = auth.default(_GOOGLE_SCOPES)
            except auth.exceptions.GoogleAuthError:
                raise ValueError(
                    "no Google credentials: give credentials= or GOOGLE_APPLICATION_CREDENTIALS"
                ) from None
        scoping = extras.require("google.auth.credentials", "google").with_scopes_if_required
        self.credentials = scoping(self.credentials, _GOOGLE_SCOPES)
        quota = os.environ.get("GOOGLE_CLOUD_QUOTA_PROJECT", "").strip()
        self.headers = ({"x-goog-user-project": quota} if quota else {}) | dict(self.headers or {})
        check_headers(self.headers)
        stated = Resource.create().attributes.get("gcp.project_id")
        self.project = str(
            self.project or stated or os.environ.get("GOOGLE_CLOUD_PROJECT") or found or ""
        )
        if not self.project:
            raise ValueError("no Google project: give project=, or set GOOGLE_CLOUD_PROJECT")

    def resource(self, signal: Signal, given: Mapping[str, Any]) -> dict[str, str]:
        """Google rejects a metric's point that has no location or no instance."""
        needed = {"gcp.project_id": self.project or ""}
        location = next(filter(None, map(given.get, _GOOGLE_LOCATIONS)), None)
        if location is None and self.region:
            needed["cloud.region"] = self.region
        if signal == "metrics":
            if (location or self.region or "global") == "global":
                raise ValueError("Google's metrics need a location: give region=, not 'global'")
            if "service.instance.id" not in given:
                needed["service.instance.id"] = str(uuid.uuid4())
        return needed

    def exporter(self, signal: Signal, losses: Losses) -> Any:
        host = (
            f"telemetry.{self.region}.rep.googleapis.com"
            if self.region
            else "telemetry.googleapis.com"
        )
        session = extras.require("google.auth.transport.requests", "google").AuthorizedSession
        url = self._url(signal) or f"https://{host}/v1/{signal}"
        return self._over_http(
            signal,
            losses,
            url,
            session=session(self.credentials),
            most_items=_GOOGLE_POINTS if signal == "metrics" else None,
        )


@dataclass
class XRay(Remote):
    signals = ("traces", "logs")
    region: str | None = None
    log_group: str | None = None
    log_stream: str = "runspan"

    def exporter(self, signal: Signal, losses: Losses) -> Any:
        account, service = aws.session(self.region), "xray" if signal == "traces" else "logs"
        if not _REGION.fullmatch(region := account.region_name):
            raise ValueError(f"region={region!r} is not a name such as 'eu-west-1'")
        self.headers = self.headers or {}
        if signal == "logs":
            if not self.log_group:
                raise ValueError("no log group: give log_group=, the name of one that exists")
            names = {"x-aws-log-group": self.log_group, "x-aws-log-stream": self.log_stream}
            check_headers(names)
            self.headers = {**names, **(self.headers or {})}
        session = requests.Session()
        session.auth = lambda request: _signed(request, account, service)
        url = self._url(signal) or f"{aws.address(service, region)}/v1/{signal}"
        return self._over_http(signal, losses, url, session=session, most_bytes=_CLOUDWATCH_BYTES)


def _signed(
    request: requests.PreparedRequest, account: Any, service: str
) -> requests.PreparedRequest:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    covered = {
        k: v for k, v in request.headers.items() if k.lower().startswith(("content-type", "x-a"))
    }
    copy = AWSRequest(request.method, request.url, covered, request.body)
    credentials = account.get_credentials().get_frozen_credentials()
    SigV4Auth(credentials, service, account.region_name).add_auth(copy)
    request.headers.update(copy.headers.items())
    return request


DESTINATIONS: dict[str, Any] = {
    "otlp": Otlp,
    "jaeger": TraceStore,
    "tempo": TraceStore,
    "google": Google,
    "xray": XRay,
    "file": File,
}


def destination_of(name: str, signal: Signal, options: Mapping[str, Any]) -> Destination:
    arguments.one_of("destination", name, DESTINATIONS)
    kind = DESTINATIONS[name]
    if signal not in kind.signals:
        takers = ", ".join(key for key, other in DESTINATIONS.items() if signal in other.signals)
        raise ValueError(f"{name} takes no {signal}; these do: {takers}")
    made: Destination = built(kind, name, options)
    return made


def built(kind: type[D], name: str, options: Mapping[str, Any]) -> D:
    known = [option.name for option in fields(kind)]  # type: ignore[arg-type]
    if unknown := sorted(options.keys() - known):
        raise TypeError(f"{name} has no option {unknown[0]!r}; it has: {', '.join(known)}")
    return kind(**options)
