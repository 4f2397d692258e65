"""Ended spans: how large they are, and copies of them with changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from runspan._core.conventions import names as n

Attributes = Mapping[str, Any]

# No less than protobuf spends around the texts.
SPAN_OVERHEAD = 128
_ITEM_OVERHEAD = 16
_LINK_OVERHEAD = 48

_COPIED = (
    "name",
    "context",
    "parent",
    "resource",
    "attributes",
    "events",
    "links",
    "kind",
    "status",
    "start_time",
    "end_time",
    "instrumentation_scope",
)


class Rebuilt(ReadableSpan):
    """A span that knows how many attributes, events and links it has lost."""

    def __init__(self, dropped: Sequence[int] = (0, 0, 0), **fields: Any) -> None:
        super().__init__(**fields)
        self._dropped = dropped

    dropped_attributes = property(lambda self: self._dropped[0])
    dropped_events = property(lambda self: self._dropped[1])
    dropped_links = property(lambda self: self._dropped[2])


def changed(span: ReadableSpan, dropped: Sequence[int] = (0, 0, 0), **fields: Any) -> ReadableSpan:
    before = span.dropped_attributes, span.dropped_events, span.dropped_links
    totals = [earlier + now for earlier, now in zip(before, dropped, strict=True)]
    return Rebuilt(totals, **{name: getattr(span, name) for name in _COPIED} | fields)


def attributes_of(holder: Any) -> Attributes:
    """Those of a span, an event or a link."""
    return holder.attributes or {}


def as_dict(attributes: Any) -> dict[str, Any]:
    """The SDK's mappings copy themselves many times faster than they list their items."""
    try:
        return attributes.copy()  # type: ignore[no-any-return]
    except AttributeError:
        return dict(attributes or {})


def thawed(value: Any) -> Any:
    """An attribute's value as plain data. The SDK keeps lists as tuples."""
    if isinstance(value, Mapping):
        return {key: thawed(item) for key, item in value.items()}
    return [thawed(item) for item in value] if isinstance(value, tuple | list) else value


def is_ours(span: ReadableSpan) -> bool:
    return n.RUNSPAN_SCOPE in attributes_of(span)


def ids_of(span: ReadableSpan) -> tuple[int, int]:
    context = span.context
    return (context.trace_id, context.span_id) if context else (0, 0)


def value_bytes(value: Any) -> int:
    if isinstance(value, str):
        return len(value) if value.isascii() else len(value.encode(errors="replace"))
    if isinstance(value, int | float | None):
        return 10
    if isinstance(value, Mapping):
        return attribute_bytes(value)
    if isinstance(value, bytes):
        return len(value)
    return sum(value_bytes(item) + _ITEM_OVERHEAD // 2 for item in value)


def attribute_bytes(attributes: Attributes) -> int:
    size = 0
    for key, value in as_dict(attributes).items():
        if type(value) is str and value.isascii() and key.isascii():
            size += len(key) + len(value) + _ITEM_OVERHEAD
        else:
            size += value_bytes(key) + value_bytes(value) + _ITEM_OVERHEAD
    return size


def span_bytes(span: ReadableSpan) -> int:
    size = SPAN_OVERHEAD + value_bytes(span.name) + value_bytes(span.status.description)
    size += sum(value_bytes(e.name) + attribute_bytes(attributes_of(e)) + 24 for e in span.events)
    size += sum(attribute_bytes(attributes_of(link)) + _LINK_OVERHEAD for link in span.links)
    return size + attribute_bytes(attributes_of(span))


def header_bytes(span: ReadableSpan) -> int:
    """The size of the resource and the scope that a request states above the span."""
    size = attribute_bytes(span.resource.attributes) + SPAN_OVERHEAD
    if scope := span.instrumentation_scope:
        size += sum(map(value_bytes, (scope.name, scope.version, scope.schema_url)))
    return size


def attribute_count(span: ReadableSpan) -> int:
    return sum(len(attributes_of(holder)) for holder in (span, *span.events, *span.links))
