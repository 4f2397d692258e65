"""Ended spans: how large they are, and copies of them with changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from runspan._core.conventions import names as n

Attributes = Mapping[str, Any]

# Upper bounds for the bytes that protobuf adds around the texts.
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


class CopiedSpan(ReadableSpan):
    """A copy of an ended span, which counts the attributes, events and links that it lost."""

    def __init__(self, dropped: Sequence[int] = (0, 0, 0), **fields: Any) -> None:
        super().__init__(**fields)
        self._dropped = dropped

    dropped_attributes = property(lambda self: self._dropped[0])
    dropped_events = property(lambda self: self._dropped[1])
    dropped_links = property(lambda self: self._dropped[2])


def changed(span: ReadableSpan, dropped: Sequence[int] = (0, 0, 0), **fields: Any) -> ReadableSpan:
    """A copy of the span with `fields` replaced.

    `dropped` adds to its counts of lost attributes, events and links.
    """
    before = span.dropped_attributes, span.dropped_events, span.dropped_links
    totals = [earlier + now for earlier, now in zip(before, dropped, strict=True)]
    return CopiedSpan(totals, **{name: getattr(span, name) for name in _COPIED} | fields)


def attributes_of(holder: Any) -> Attributes:
    """The attributes of a span, an event or a link, which are never None."""
    return holder.attributes or {}


class _RecordAttributes(dict[str, Any]):
    """A log record's attributes, with the count of lost ones that older SDKs read from them."""

    dropped = 0


def replace_attributes(record: Any, attributes: Attributes) -> None:
    """Gives a log record these attributes, unchecked, in place of its own."""
    replaced = _RecordAttributes(attributes)
    replaced.dropped = getattr(record.attributes, "dropped", 0)
    record.attributes = replaced


def as_dict(attributes: Any) -> dict[str, Any]:
    """A copy of the attributes. The SDK's mappings copy much faster than they iterate."""
    try:
        return attributes.copy()  # type: ignore[no-any-return]
    except AttributeError:
        return dict(attributes or {})


def as_plain_data(value: Any) -> Any:
    """An attribute's value as plain data. The SDK keeps lists as tuples."""
    if isinstance(value, Mapping):
        return {key: as_plain_data(item) for key, item in value.items()}
    return [as_plain_data(item) for item in value] if isinstance(value, tuple | list) else value


def is_ours(span: ReadableSpan) -> bool:
    return n.RUNSPAN_SCOPE in attributes_of(span)


def ids_of(span: ReadableSpan) -> tuple[int, int]:
    context = span.context
    return (context.trace_id, context.span_id) if context else (0, 0)


def value_bytes(value: Any) -> int:
    """An upper bound for the encoded size of one attribute's value."""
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
    """An upper bound for the span's size in protobuf, without its resource and scope."""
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
