"""OTLP's three signals, and what every encoding and transport of them offers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan

if TYPE_CHECKING:
    from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric

Signal = Literal["traces", "metrics", "logs"]
# Encoded items under their instrumentation scopes, and those under their resources.
Groups = list[tuple[Resource, list[tuple[Any, list[bytes]]]]]

ITEMS: dict[Signal, str] = {"traces": "spans", "metrics": "metrics", "logs": "log records"}


def grouped(items: Iterable[tuple[tuple[Resource, Any], bytes]]) -> Groups:
    """Groups encoded items by the resource and the instrumentation scope that each comes with."""
    resources: dict[int, tuple[Resource, list[tuple[Any, list[bytes]]]]] = {}
    lists: dict[tuple[int, int], list[bytes]] = {}
    for (resource, scope), data in items:
        if (key := (id(resource), id(scope))) not in lists:
            lists[key] = []
            resources.setdefault(id(resource), (resource, []))[1].append((scope, lists[key]))
        lists[key].append(data)
    return list(resources.values())


class Encoding(Protocol):
    """Encodes single items, and joins encoded items into a request."""

    def span(self, ended: ReadableSpan, /) -> bytes: ...
    def log_record(self, item: Any, /) -> bytes: ...
    def metric(self, message: Metric, /) -> bytes: ...
    def request(self, groups: Groups, /) -> bytes: ...


class Answer(NamedTuple):
    """What a receiver says of a request that it has accepted, in whole or in part."""

    rejected: int = 0
    message: str = ""


class Transport(Protocol):
    """Carries the requests of one signal. `address` is safe to show."""

    address: str
    encoding: Encoding
    timeout_s: float
    room_wait_s: float  # as in `Batching`. Recording never waits on a network.

    def send(self, request: bytes) -> Answer:
        """Sends one request, or raises the outbox's `Refused` or `Unavailable`."""

    def close(self) -> None: ...
