"""What every back end's server has: an address, keys, and ways to post scores and fetch traces."""

from __future__ import annotations

import base64
import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from runspan._core import arguments
from runspan._core.conventions import variables
from runspan._core.conventions.profiles import BACKENDS
from runspan._send.backends.fetching import Api, Fetched
from runspan._send.backends.queries import Query
from runspan._send.otlp.addresses import check_headers, check_url
from runspan._send.otlp.destinations import Remote, built
from runspan._send.otlp.signals import Signal, Transport
from runspan._send.queue.items import Refused, Unavailable

if TYPE_CHECKING:
    import requests


class OutgoingScore(msgspec.Struct, frozen=True, kw_only=True):
    """A score to post. It has the same `id` as any earlier score that it replaces."""

    id: str
    trace_id: str
    span_id: str
    time_ns: int
    name: str
    value: float | None
    label: str | None
    explanation: str | None
    kind: str  # "LLM", "HUMAN" or "CODE"
    by: str | None
    judge: str | None
    judge_version: str | None
    session: str | None  # set if it is a score of that whole session
    scope: str | None  # the judged span's, if its target said
    may_be_nested_top: bool  # the top of a run that is beneath another library's span
    may_be_old: bool

    def metadata(self, *, with_label: bool) -> dict[str, str] | None:
        """Who gave the score. `with_label` adds a label that has no field of its own."""
        label = self.label if with_label and self.value is not None else None
        origin = {name: getattr(self, name) for name in ("by", "judge", "judge_version", "session")}
        return without_none({"label": label, **origin}) or None


class NotStored(Refused):
    """The server does not have a judged span yet. `said` is its answer, which may name the span."""

    def __init__(self, cause: str, said: str) -> None:
        super().__init__(cause, status=404)
        self.said = said


@dataclass(eq=False)
class Server(Remote, ABC):
    """The base class of a back end. `service_name` names its project or experiment."""

    signals = ("traces",)
    is_for_models = True
    default_endpoint: ClassVar[str]
    endpoint_variables: ClassVar[tuple[str, ...]]
    traces_path: ClassVar[str] = "/v1/traces"
    scores_per_request = 1
    wants_prices: ClassVar[bool] = False
    has_session_scores: ClassVar[bool] = False

    service_name: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.has_method("endpoint", self.endpoint, "isascii", "a URL")
        url = self.endpoint or first_variable(*self.endpoint_variables) or self.default_endpoint
        check_url(url)
        self.url = self.api_url = url.rstrip("/").removesuffix(self.traces_path)
        self.headers = {**self.own_headers(), **(self.headers or {})}
        check_headers(self.headers)
        self._api = self._client(self.api_url, "traces", tls=self.tls(), secrets=self.secrets())

    @abstractmethod
    def own_headers(self) -> dict[str, str]:
        """The headers that the back end's variables ask for. It raises if a key is missing."""

    @abstractmethod
    def post(self, outgoing: Sequence[OutgoingScore]) -> int | None:
        """Files the scores, or raises as `check` does. It may return how many were rejected."""

    @abstractmethod
    def fetch(self, api: Api, service: str, query: Query) -> Fetched:
        """The whole traces that the query asks for, with their scores."""

    def api(self) -> Api:
        return Api(self._api, self.api_url)

    def tls(self) -> dict[str, Any] | None:
        """The `verify` and `cert` of `requests`, if the back end's own variables set them."""
        return None

    def secrets(self) -> list[str]:
        """The secrets to remove from a quoted reply, beside those in the headers."""
        return []

    def traces_headers(self) -> dict[str, str]:
        """More headers for each export of spans."""
        return {}

    def transport(self, signal: Signal) -> Transport:
        url, more = self.url + self.traces_path, {"tls": self.tls(), "secrets": self.secrets()}
        return self._over_http(url, signal, self.traces_headers, **more)

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        return self._api.request(method, self.api_url + path, **options)

    def check(self, response: requests.Response) -> None:
        """Raises `NotStored`, `Unavailable` or `Refused` if the response is an error."""
        try:
            self._api.check(response)
        except Refused as refusal:
            if refusal.status == 404:
                raise NotStored(str(refusal), response.text) from None
            raise Unavailable(str(refusal)) if refusal.status == 500 else refusal from None


def server_of(name: str, options: Mapping[str, Any]) -> Server:
    """The server of the back end called `name`, whose module is imported only now."""
    arguments.one_of("name", name, BACKENDS)
    kind: type[Server] = importlib.import_module(f"runspan._send.backends.{name}").SERVER
    return built(kind, options)


def first_variable(*names: str) -> str | None:
    """The value of the first of these environment variables that is set."""
    return next(filter(None, map(variables.read, names)), None)


def basic(user: str, password: str) -> str:
    """The `Authorization` header for HTTP basic authentication."""
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def without_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
