"""Encodes each span, log record and metric once, and joins the encoded ones into OTLP requests.

Protobuf messages that are laid end to end read as one message. So a span is put together from the
bytes of its attributes, most of which repeat, and a request from the bytes of its spans.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

from runspan._core.spans import as_dict
from runspan._core.texts import well_formed
from runspan._send.otlp.signals import Answer, Groups

if TYPE_CHECKING:
    from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric

_HAS_REMOTE_FLAG, _IS_REMOTE = 0x100, 0x200
_SHORT_TEXT = 48  # A longer one seldom repeats.


def span(ended: ReadableSpan) -> bytes:
    """One span as a protobuf `Span` message."""
    context, parent, status = ended.context, ended.parent, ended.status
    assert context is not None
    message = Span(
        trace_id=context.trace_id.to_bytes(16, "big"),
        span_id=context.span_id.to_bytes(8, "big"),
        parent_span_id=parent.span_id.to_bytes(8, "big") if parent else b"",
        flags=_flags(parent),
        name=well_formed(ended.name),
        kind=ended.kind.value + 1,  # type: ignore[arg-type]
        start_time_unix_nano=ended.start_time or 0,
        end_time_unix_nano=ended.end_time or 0,
        dropped_attributes_count=ended.dropped_attributes,
    )
    message.status.code = status.status_code.value  # type: ignore[assignment]
    if status.description:
        message.status.message = well_formed(status.description)
    if context.trace_state:
        message.trace_state = context.trace_state.to_header()
    _add_events_and_links(message, ended)
    attributes = [
        _short_attribute(key, value)
        if (len(value) <= _SHORT_TEXT if type(value) is str else type(value) is int)
        else _attribute(key, value)
        for key, value in as_dict(ended.attributes).items()
    ]
    return message.SerializeToString() + b"".join(attributes)


def _add_events_and_links(message: Span, ended: ReadableSpan) -> None:
    for event in ended.events:
        added = message.events.add(
            name=well_formed(event.name),
            time_unix_nano=event.timestamp,
            dropped_attributes_count=event.dropped_attributes,
        )
        add_attributes(added.attributes, event.attributes)
    for link in ended.links:
        linked = message.links.add(
            trace_id=link.context.trace_id.to_bytes(16, "big"),
            span_id=link.context.span_id.to_bytes(8, "big"),
            flags=_flags(link.context),
            dropped_attributes_count=link.dropped_attributes,
        )
        add_attributes(linked.attributes, link.attributes)
    message.dropped_events_count = ended.dropped_events
    message.dropped_links_count = ended.dropped_links


def log_record(item: Any) -> bytes:
    """One log record as a protobuf `LogRecord` message.

    The official encoder would refuse the record for one lone surrogate or oversized integer.
    """
    record = item.log_record
    message = LogRecord(
        time_unix_nano=record.timestamp,
        observed_time_unix_nano=record.observed_timestamp,
        severity_number=record.severity_number and record.severity_number.value,
        severity_text=well_formed(record.severity_text or ""),
        flags=int(record.trace_flags or 0),
        dropped_attributes_count=getattr(record.attributes, "dropped", 0),
    )
    if name := getattr(record, "event_name", None):
        message.event_name = well_formed(name)
    if record.trace_id:
        message.trace_id = record.trace_id.to_bytes(16, "big")
    if record.span_id:
        message.span_id = record.span_id.to_bytes(8, "big")
    _set(message.body, record.body)
    add_attributes(message.attributes, record.attributes)
    return message.SerializeToString()


def _flags(context: SpanContext | None) -> int:
    return _HAS_REMOTE_FLAG | (_IS_REMOTE if context is not None and context.is_remote else 0)


def _attribute(key: str, value: Any) -> bytes:
    """One attribute, encoded as a `Span` message that has nothing else."""
    if type(value) is str:  # Protobuf would copy a long text several times.
        return _field(9, _key(key) + _field(2, _field(1, well_formed(value).encode())))
    message = Span()
    _set(message.attributes.add(key=well_formed(key)).value, value)
    return message.SerializeToString()


_short_attribute = lru_cache(maxsize=2048)(_attribute)


@lru_cache(maxsize=1024)
def _key(key: str) -> bytes:
    return _field(1, well_formed(key).encode())


def add_attributes(pairs: Any, attributes: Mapping[str, Any] | None) -> None:
    """Adds attributes to a repeated `KeyValue` field."""
    for key, value in as_dict(attributes).items():
        _set(pairs.add(key=well_formed(str(key))).value, value)


def _set(target: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        target.string_value = well_formed(value)
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        if -(2**63) <= value < 2**63:
            target.int_value = value
        else:
            target.string_value = str(int(value))
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, bytes):
        target.bytes_value = value
    elif isinstance(value, Mapping):
        target.kvlist_value.SetInParent()
        add_attributes(target.kvlist_value.values, value)
    elif value is None:
        target.SetInParent()
    else:
        target.array_value.SetInParent()
        for item in value:
            _set(target.array_value.values.add(), item)


class Encoding:
    """Encodes any signal as protobuf."""

    span = staticmethod(span)
    log_record = staticmethod(log_record)

    def metric(self, message: Metric) -> bytes:
        return message.SerializeToString()

    def request(self, groups: Groups) -> bytes:
        """Joins encoded items into a request. All three signals number its fields alike."""
        return b"".join(_field(1, _of_resource(resource, scopes)) for resource, scopes in groups)


def answer_in(response: bytes) -> Answer:
    """Reads a receiver's response. All three signals number its fields alike."""
    partial = ExportTraceServiceResponse.FromString(response).partial_success
    return Answer(partial.rejected_spans, partial.error_message)


def _of_resource(resource: Any, scopes: list[tuple[Any, list[bytes]]]) -> bytes:
    head = ResourceSpans(resource=Resource(), schema_url=resource.schema_url)
    add_attributes(head.resource.attributes, resource.attributes)
    parts = (_field(2, _of_scope(scope, items)) for scope, items in scopes)
    return head.SerializeToString() + b"".join(parts)


def _of_scope(scope: Any, items: list[bytes]) -> bytes:
    head = ScopeSpans(scope=InstrumentationScope())
    if scope is not None:
        head.scope.name, head.scope.version = scope.name, scope.version or ""
        head.schema_url = scope.schema_url or ""
        add_attributes(head.scope.attributes, scope.attributes)
    return head.SerializeToString() + b"".join([_field(2, item) for item in items])


def _field(number: int, message: bytes) -> bytes:
    """Encodes `message` as field `number` of another message: a tag, a varint length, the bytes."""
    head, length = [number << 3 | 2], len(message)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes((*head, length)) + message
