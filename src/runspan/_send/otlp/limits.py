"""What each destination accepts."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType

import msgspec

from runspan._core import arguments

_HOUR = 3600


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """What a destination accepts, for `export.guard` and `export.provider`.

    A value that passes a limit is left out and its size is stated. Sizes are bytes of UTF-8 or
    protobuf, and None means no limit. Fields that start with `request_` limit one request, and
    `attributes`, `events` and `links` are counts for one span. `max_age_s` and `max_ahead_s` limit
    how far a span's times may be from now.
    """

    request_bytes: int | None = 4 * 2**20
    request_spans: int | None = None
    request_attributes: int | None = None
    request_spread_s: int | None = None
    resource_bytes: int | None = None
    trace_bytes: int | None = None
    span_bytes: int | None = None
    name_bytes: int | None = None
    key_bytes: int | None = None
    value_bytes: int | None = None
    attributes: int | None = None
    events: int | None = None
    links: int | None = None
    max_age_s: int | None = None
    max_ahead_s: int | None = None
    value_depth: int | None = None  # for log records, where `span_bytes` limits a whole record

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if value is not None:
                arguments.positive(name, value)


LIMITS: Mapping[str, Limits] = MappingProxyType(
    {
        "otlp": Limits(),
        "jaeger": Limits(),
        "tempo": Limits(key_bytes=2048, value_bytes=2048, trace_bytes=5_000_000),
        "google": Limits(
            request_attributes=8192,
            name_bytes=1024,
            key_bytes=512,
            value_bytes=65_536,
            attributes=1024,
            events=256,
            links=128,
        ),
        "xray": Limits(
            request_bytes=5_000_000,
            request_spans=10_000,
            request_spread_s=24 * _HOUR,
            resource_bytes=16_000,
            span_bytes=200_000,
            max_age_s=14 * 24 * _HOUR,
            max_ahead_s=2 * _HOUR,
        ),
        "file": Limits(request_bytes=None),
    }
)


def limits_of(given: Limits | str | None) -> Limits:
    """The limits themselves, those of the destination with this name, or OTLP's for None."""
    if isinstance(given, Limits):
        return given
    arguments.one_of("limits", given or "otlp", LIMITS)
    return LIMITS[given or "otlp"]
