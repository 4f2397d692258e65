"""Each destination's options, address and credentials. A wrong or missing one raises."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar
from urllib.parse import urlsplit

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan

from runspan._core import arguments, extras
from runspan._core.conventions import variables
from runspan._send.otlp import addresses
from runspan._send.otlp.addresses import check_headers, check_url
from runspan._send.otlp.json_file import FileTransport
from runspan._send.otlp.limits import LIMITS, Limits
from runspan._send.otlp.signals import Signal, Transport
from runspan._send.queue.items import Unavailable
from runspan._send.sinks import aws
from runspan._send.sinks.appending import AppendFile, StrPath

if TYPE_CHECKING:
    import requests

    from runspan._send.otlp.http import Client

D = TypeVar("D", bound="Destination")

_REGION = re.compile(r"[a-z0-9-]+")
_SIGNAL_PATH = re.compile(r"(^/?|/v1/(traces|metrics|logs))$")
_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_GOOGLE_LOCATIONS = ("location", "cloud.availability_zone", "cloud.region")
_GOOGLE_LIMITS = {
    "metrics": Limits(request_attributes=200),
    "logs": Limits(span_bytes=250_000, value_bytes=65_536, value_depth=5),
}
_CLOUDWATCH_BYTES = 1_048_576


class Destination:
    """The base class of a place to send to: its signals, its limits and its transport."""

    name: ClassVar[str]
    signals: ClassVar[tuple[Signal, ...]] = ("traces", "metrics", "logs")
    is_for_models: ClassVar[bool] = False  # whether it keeps scores, and wants only GenAI work
    metrics_apart_s: ClassVar[float] = 0.0  # the least time between two points of a series

    def is_switched_off(self) -> bool:
        return variables.is_true("OTEL_SDK_DISABLED")

    def sends_by_default(self, signal: Signal, resource: Resource) -> bool:
        """Whether `connect` sends it metrics or log records beside the spans."""
        return False

    def limits(self, signal: Signal) -> Limits:
        """What the destination accepts. For metrics, `request_attributes` counts points."""
        return LIMITS.get(self.name, Limits()) if signal == "traces" else Limits()

    def label_name(self, name: str) -> str:
        """The name under which a metric's label is sent."""
        return name

    def resource(self, signal: Signal, given: Mapping[str, Any]) -> dict[str, str]:
        """What the destination needs in the resource, beyond what is `given`."""
        return {}

    def adapter(self) -> Callable[[ReadableSpan], ReadableSpan] | None:
        """A function that changes this destination's copy of each span, if it needs one."""
        return None

    def transport(self, signal: Signal) -> Transport:
        """Makes the transport for one signal. It raises if a setting is missing."""
        raise NotImplementedError

    def identity(self, address: str) -> str:
        """A text that is the same for two destinations that store spans in the same place."""
        names = ("headers", "project", "service_name")
        return repr((address, *(getattr(self, name, None) for name in names)))


@dataclass
class File(Destination):
    """A file of OTLP/JSON."""

    name = "file"
    path: StrPath | AppendFile = "runspan-trace.otlp.json"

    def limits(self, signal: Signal) -> Limits:
        return LIMITS["file"]

    def transport(self, signal: Signal) -> Transport:
        return FileTransport(self.path, signal)

    def identity(self, address: str) -> str:
        return os.path.realpath(address)


@dataclass(eq=False)
class Remote(Destination):
    """The base class of a destination that is reached over the network."""

    endpoint: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    timeout_s: float | None = None

    def __post_init__(self) -> None:
        check_headers(self.headers)
        if self.timeout_s is not None:
            arguments.positive("timeout_s", self.timeout_s)

    def _url(self, signal: Signal) -> str | None:
        """The signal's URL from `endpoint`, with its standard path unless it has a custom one."""
        if not self.endpoint:
            return None
        parts = urlsplit(self.endpoint)
        path = _SIGNAL_PATH.sub(f"/v1/{signal}", parts.path, count=1)
        return parts._replace(path=path).geturl() if parts.netloc else self.endpoint

    def _has_address_for_each_signal(self) -> bool:
        """False if `endpoint` has a custom path, which fits one signal."""
        return not self.endpoint or bool(_SIGNAL_PATH.search(urlsplit(self.endpoint).path))

    def _client(self, url: str, signal: Signal, **more: Any) -> Client:
        """An HTTP client with this destination's headers, time-out and TLS settings."""
        from runspan._send.otlp import http  # It loads requests and protobuf.

        settings: dict[str, Any] = {
            "headers": addresses.headers_for(url, signal, self.headers),
            "timeout_s": addresses.timeout_for(signal, self.timeout_s),
            "tls": http.tls_from_environment(signal),
        }
        return http.Client(**settings | {key: value for key, value in more.items() if value})

    def _over_http(
        self,
        url: str,
        signal: Signal,
        more_headers: Callable[[], dict[str, str]] = dict,
        **more: Any,
    ) -> Transport:
        from runspan._send.otlp.http import HttpTransport

        check_url(url)
        return HttpTransport(url, signal, self._client(url, signal, **more), more_headers)


@dataclass
class Otlp(Remote):
    """Any OTLP receiver, over HTTP or gRPC."""

    name = "otlp"
    protocol: str | None = None

    def _is_grpc(self, signal: Signal) -> bool:
        protocol = self.protocol or (variables.otlp("PROTOCOL", signal) or "http").lower()
        arguments.one_of("protocol", protocol, ("http/protobuf", "http", "grpc"))
        return protocol == "grpc"

    def sends_by_default(self, signal: Signal, resource: Resource) -> bool:
        """Whether `connect` sends it this signal beside the spans.

        An address that was given for traces alone says nothing of where the rest should go.
        """
        if signal not in self.signals:
            return False
        if self.endpoint:
            return self._is_grpc(signal) or self._has_address_for_each_signal()
        return bool(variables.otlp("ENDPOINT", signal)) or not variables.otlp("ENDPOINT", "traces")

    def transport(self, signal: Signal) -> Transport:
        if self._is_grpc(signal):
            from runspan._send.otlp.grpc_transport import GrpcTransport

            url = self.endpoint or variables.otlp("ENDPOINT", signal) or "http://localhost:4317"
            return GrpcTransport(url, signal, self.headers, self.timeout_s)
        found = self._url(signal) or addresses.endpoint_from_environment(signal)
        url, session = found or f"http://localhost:4318/v1/{signal}", None
        if addresses.may_get_variables_credentials(url, signal):
            session = addresses.provided_credentials("HTTP", signal)
        return self._over_http(url, signal, session=session)


class Jaeger(Otlp):
    """Jaeger, which takes only traces."""

    name, signals = "jaeger", ("traces",)


class Tempo(Otlp):
    """Grafana Tempo, which takes only traces, and has limits of its own."""

    name, signals = "tempo", ("traces",)


@dataclass
class Google(Remote):
    """Google Cloud's Telemetry API."""

    name = "google"
    metrics_apart_s = 5.0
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

    def _has_location(self, given: Mapping[str, Any]) -> bool:
        location = next(filter(None, map(given.get, _GOOGLE_LOCATIONS)), self.region)
        return location not in (None, "global")

    def sends_by_default(self, signal: Signal, resource: Resource) -> bool:
        is_possible = signal == "logs" or self._has_location(resource.attributes)
        return is_possible and self._has_address_for_each_signal()

    def limits(self, signal: Signal) -> Limits:
        return _GOOGLE_LIMITS.get(signal) or super().limits(signal)

    def label_name(self, name: str) -> str:
        """The name with only the characters that Google allows in a label."""
        return re.sub(r"^(?=[0-9.])|[^a-zA-Z0-9_.]", "_", name)

    def resource(self, signal: Signal, given: Mapping[str, Any]) -> dict[str, str]:
        """The project, and the location and the instance that Google needs for metrics."""
        needed = {"gcp.project_id": self.project or ""}
        if self.region and not any(map(given.get, _GOOGLE_LOCATIONS)):
            needed["cloud.region"] = self.region
        if signal == "metrics":
            if not self._has_location(given):
                raise ValueError("Google's metrics need a location: give region=, not 'global'")
            if "service.instance.id" not in given:
                needed["service.instance.id"] = str(uuid.uuid4())
        return needed

    def transport(self, signal: Signal) -> Transport:
        host = (
            f"telemetry.{self.region}.rep.googleapis.com"
            if self.region
            else "telemetry.googleapis.com"
        )
        session = extras.require("google.auth.transport.requests", "google").AuthorizedSession
        url = self._url(signal) or f"https://{host}/v1/{signal}"
        return self._over_http(url, signal, self._renew_token, session=session(self.credentials))

    def _renew_token(self) -> dict[str, str]:
        """Refreshes an expired token before a request, and adds no headers.

        The session would refresh it too, but would not tell the outbox which failures are worth a
        retry.
        """
        auth = extras.require("google.auth", "google")
        try:
            if not self.credentials.valid:
                self.credentials.refresh(auth.transport.requests.Request())
        except auth.exceptions.GoogleAuthError as error:
            # On Google's own machines, a failure to connect comes wrapped in a `RefreshError`.
            causes = (error, error.__cause__, *error.args)
            is_unreachable = any(isinstance(c, auth.exceptions.TransportError) for c in causes)
            if is_unreachable or getattr(error, "retryable", False):
                raise Unavailable("Google's token service cannot be reached") from None
            raise
        return {}


@dataclass
class XRay(Remote):
    """The OTLP endpoints of AWS X-Ray and CloudWatch Logs."""

    name = "xray"
    signals = ("traces", "logs")
    region: str | None = None
    log_group: str | None = None
    log_stream: str = "runspan"

    def limits(self, signal: Signal) -> Limits:
        is_logs = signal == "logs"
        return Limits(request_bytes=_CLOUDWATCH_BYTES) if is_logs else super().limits(signal)

    def transport(self, signal: Signal) -> Transport:
        import requests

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
        return self._over_http(url, signal, session=session)


def _signed(
    request: requests.PreparedRequest, account: Any, service: str
) -> requests.PreparedRequest:
    """The request with an AWS Signature Version 4."""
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


DESTINATIONS: dict[str, type[Destination]] = {
    kind.name: kind for kind in (Otlp, Jaeger, Tempo, Google, XRay, File)
}


def destination_of(name: str, signal: Signal, options: Mapping[str, Any]) -> Destination:
    """The destination called `name`. It raises if that does not take the signal."""
    arguments.one_of("destination", name, DESTINATIONS)
    if signal not in DESTINATIONS[name].signals:
        takers = ", ".join(key for key, other in DESTINATIONS.items() if signal in other.signals)
        raise ValueError(f"{name} takes no {signal}; these do: {takers}")
    return built(DESTINATIONS[name], options)


def built(kind: type[D], options: Mapping[str, Any]) -> D:
    """Makes a destination from the user's options, and names any option that it does not have."""
    known = [option.name for option in fields(kind)]  # type: ignore[arg-type]
    if unknown := sorted(options.keys() - known):
        raise TypeError(f"{kind.name} has no option {unknown[0]!r}; it has: {', '.join(known)}")
    return kind(**options)
