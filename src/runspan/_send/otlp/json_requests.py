"""Turns spans, metrics and log records into OTLP/JSON requests.

The official JSON exporter pins one release of the SDK, and goes through protobuf, which takes
several times as long. Only metrics go that way here, since they are sent seldom. Tests hold this
writer to the official protobuf encoders.
"""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from runspan._core.spans import as_dict
from runspan._core.texts import well_formed
from runspan._send.otlp.signals import Groups, Signal

if TYPE_CHECKING:
    from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric

Json = dict[str, Any]

_HAS_REMOTE_FLAG, _IS_REMOTE = 0x100, 0x200
_NAMES = {
    "traces": ("Spans", "spans"),
    "metrics": ("Metrics", "metrics"),
    "logs": ("Logs", "logRecords"),
}

_encode = msgspec.json.Encoder().encode


class _Text(msgspec.Struct, rename="camel", gc=False):
    """OTLP's `AnyValue` for a string."""

    string_value: str


class _Pair(msgspec.Struct, gc=False):
    """OTLP's `KeyValue`."""

    key: str
    value: _Text | Json


class Encoding:
    """Encodes one signal as OTLP/JSON, with each request on one line."""

    def __init__(self, signal: Signal) -> None:
        self._name, self._field = _NAMES[signal]
        if signal == "metrics":  # A file of spans or log records does not load protobuf.
            from google.protobuf.json_format import MessageToDict

            self._as_dict = partial(MessageToDict, use_integers_for_enums=True)

    def span(self, ended: ReadableSpan) -> bytes:
        return _encode(_span(ended))

    def log_record(self, item: Any) -> bytes:
        return _encode(_log_record(item.log_record))

    def metric(self, message: Metric) -> bytes:
        return _encode(_with_hex_ids(self._as_dict(message)))

    def request(self, groups: Groups) -> bytes:
        resources = [
            {
                "resource": {"attributes": _pairs(resource.attributes)},
                f"scope{self._name}": [
                    {**_scope(scope), self._field: list(map(msgspec.Raw, items))}
                    for scope, items in scopes
                ],
            }
            for resource, scopes in groups
        ]
        return _encode({f"resource{self._name}": resources}) + b"\n"


def _scope(scope: Any) -> Json:
    if scope is None:
        return {"scope": {}}
    named = {"name": scope.name, "version": scope.version or ""}
    if scope.attributes:
        named["attributes"] = _pairs(scope.attributes)
    return {"scope": named, "schemaUrl": scope.schema_url or ""}


def _span(span: ReadableSpan) -> Json:
    context, parent, status = span.context, span.parent, span.status
    assert context is not None
    remote = _IS_REMOTE if parent is not None and parent.is_remote else 0
    found: Json = {
        "traceId": f"{context.trace_id:032x}",
        "spanId": f"{context.span_id:016x}",
        "flags": context.trace_flags | _HAS_REMOTE_FLAG | remote,
        "name": well_formed(span.name),
        "kind": span.kind.value + 1,
        "startTimeUnixNano": str(span.start_time),
        "endTimeUnixNano": str(span.end_time),
        "attributes": _pairs(span.attributes),
        "status": {},
    }
    if parent is not None:
        found["parentSpanId"] = f"{parent.span_id:016x}"
    if context.trace_state:
        found["traceState"] = context.trace_state.to_header()
    if not status.is_unset:
        found["status"]["code"] = status.status_code.value
        if status.description:
            found["status"]["message"] = well_formed(status.description)
    if events := span.events:
        found["events"] = [
            {
                "timeUnixNano": str(e.timestamp),
                "name": well_formed(e.name),
                "attributes": _pairs(e.attributes),
            }
            for e in events
        ]
    if links := span.links:
        found["links"] = [
            {
                "traceId": f"{link.context.trace_id:032x}",
                "spanId": f"{link.context.span_id:016x}",
                "attributes": _pairs(link.attributes),
            }
            for link in links
        ]
    if dropped := span.dropped_attributes:
        found["droppedAttributesCount"] = dropped
    if events and (dropped := span.dropped_events):
        found["droppedEventsCount"] = dropped
    if links and (dropped := span.dropped_links):
        found["droppedLinksCount"] = dropped
    return found


def _with_hex_ids(metric: Json) -> Json:
    """The metric with its exemplars' ids in hex, as OTLP has them. Protobuf's JSON has base64."""
    (data,) = (value for value in metric.values() if isinstance(value, dict))
    for point in data["dataPoints"]:
        for exemplar in point.get("exemplars", ()):
            for key in exemplar.keys() & {"traceId", "spanId"}:
                exemplar[key] = base64.b64decode(exemplar[key]).hex()
    return metric


def _log_record(record: Any) -> Json:
    return {
        "timeUnixNano": str(record.timestamp or 0),
        "observedTimeUnixNano": str(record.observed_timestamp or 0),
        "severityNumber": record.severity_number.value if record.severity_number else 0,
        "severityText": record.severity_text or "",
        **({"eventName": name} if (name := getattr(record, "event_name", None)) else {}),
        "body": _value(record.body),
        "attributes": _pairs(record.attributes),
        "flags": int(record.trace_flags or 0),
        **_ids(record),
    }


def _ids(record: Any) -> Json:
    if not record.span_id:
        return {}
    return {"traceId": f"{record.trace_id:032x}", "spanId": f"{record.span_id:016x}"}


def _double(value: float) -> float | str:
    """A number as protobuf's JSON has it, which spells out infinity and NaN as text."""
    return float(value) if math.isfinite(value) else json.dumps(value)


def _pairs(attributes: Mapping[str, Any] | None) -> list[_Pair]:
    return [
        _Pair(key, _Text(value))
        if type(value) is str and value.isascii() and key.isascii()
        else _Pair(well_formed(key), _value(value))
        for key, value in as_dict(attributes).items()
    ]


def _value(value: Any) -> Json:
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue" if -(2**63) <= value < 2**63 else "stringValue": str(int(value))}
    if isinstance(value, float):
        return {"doubleValue": _double(value)}
    if isinstance(value, str):
        return {"stringValue": well_formed(value)}
    if isinstance(value, bytes):
        return {"bytesValue": base64.b64encode(value).decode()}
    if isinstance(value, Mapping):
        return {"kvlistValue": {"values": _pairs(value)}}
    return {} if value is None else {"arrayValue": {"values": [_value(item) for item in value]}}
