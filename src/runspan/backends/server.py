"""What every back end's server has: an address, keys, and a way to post a score."""

from __future__ import annotations

import base64
import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec
import requests

from runspan import arguments, forks
from runspan.delivery.counts import SinkError
from runspan.export import refusals, transports
from runspan.export.destinations import Remote, built, check_headers, check_url
from runspan.export.limits import Limits
from runspan.export.losses import Losses
from runspan.export.transports import Signal
from runspan.otel import variables
from runspan.otel.profiles import BACKENDS

_TIMEOUT_S = 5.0
# 404 is the answer for a span that has not been stored yet.
_WORTH_ANOTHER_TRY = (404, 408, 429, 500, 502, 503, 504)


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    """A score on its way. `id` is the same on every try, so that it is never filed twice."""

    id: str
    trace_id: str
    span_id: str
    time_ns: int
    name: str
    value: float | None
    label: str | None
    explanation: str | None
    judge: str  # "LLM", "HUMAN" or "CODE"


class Refused(SinkError):
    def __init__(self, reason: str, *, for_now: bool, answered: bool = True) -> None:
        super().__init__(reason)
        self.for_now = for_now
        self.answered = answered


@dataclass(eq=False)
class Server(Remote, ABC):
    """A subclass is one back end. `service_name` names its project or experiment."""

    signals = ("traces",)
    name: ClassVar[str]
    default_endpoint: ClassVar[str]
    endpoint_variables: ClassVar[tuple[str, ...]]
    traces_path: ClassVar[str] = "/v1/traces"
    limits: ClassVar[Limits] = Limits()
    wants_prices: ClassVar[bool] = False

    service_name: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.has_method("endpoint", self.endpoint, "isascii", "a URL")
        url = self.endpoint or first_variable(*self.endpoint_variables) or self.default_endpoint
        check_url(url)
        self.url = self.api_url = url.rstrip("/").removesuffix(self.traces_path)
        self.headers = {**self.own_headers(), **(self.headers or {})}
        check_headers(self.headers)
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._session = requests.Session()

    @abstractmethod
    def own_headers(self) -> dict[str, str]:
        """What the back end's environment variables ask for. It raises if a key is missing."""

    @abstractmethod
    def post(self, verdict: Verdict) -> None:
        """Files the score, or raises `Refused`."""

    def traces_session(self) -> requests.Session:
        return requests.Session()

    def secrets(self) -> list[str]:
        """What a reply must not be quoted with, beside the headers."""
        return []

    def exporter(self, signal: Signal, losses: Losses) -> Any:
        url, session = self.url + self.traces_path, self.traces_session()
        return self._over_http(signal, losses, url, session=session, secrets=self.secrets())

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        try:
            return self._session.request(
                method,
                self.api_url + path,
                headers=self.headers,
                timeout=self.timeout_s or _TIMEOUT_S,
                allow_redirects=False,
                **options,
            )
        except requests.RequestException as error:
            raise Refused(transports.cause_of(error), for_now=True, answered=False) from None

    def check(self, response: requests.Response) -> None:
        if response.status_code not in (200, 201, 202, 204):
            reason = refusals.of_response(response, self.secrets())
            raise Refused(reason, for_now=response.status_code in _WORTH_ANOTHER_TRY)


def server_of(name: str, options: Mapping[str, Any]) -> Server:
    arguments.one_of("name", name, BACKENDS)
    kind: type[Server] = importlib.import_module(f"runspan.backends.{name}").SERVER
    return built(kind, name, options)


def first_variable(*names: str) -> str | None:
    return next(filter(None, map(variables.read, names)), None)


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def without_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
