"""Writes OTLP/JSON, one request per line."""

from __future__ import annotations

import base64
import json
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from runspan import forks
from runspan.sinks.appending import AppendFile, StrPath

LINE_BYTES = 4 * 2**20

_encode = msgspec.json.Encoder().encode
_HAS_REMOTE_FLAG, _IS_REMOTE = 0x100, 0x200


class JsonFileExporter(SpanExporter):
    """Appends to `path`, which is opened here so that a bad one raises at set-up.

    The official exporter pins one release of the SDK, and goes through protobuf.
    """

    def __init__(self, path: StrPath) -> None:
        self._file = AppendFile(path)
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """Raises `OSError` if the disk refuses, having written none of the spans."""
        data = b"".join(_lines(spans))
        with self._lock:
            self._file.append(data)
        return SpanExportResult.SUCCESS

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True

    def shutdown(self) -> None:
        with self._lock:
            self._file.close()


def _lines(spans: Sequence[ReadableSpan]) -> Iterator[bytes]:
    request = _request(spans)
    try:
        line = _encode(request)
    except UnicodeEncodeError:  # half of a surrogate pair, in another library's span
        line = json.dumps(request, ensure_ascii=False).encode(errors="replace")
    if len(line) <= LINE_BYTES or len(spans) == 1:
        yield line + b"\n"
    else:
        yield from _lines(spans[: len(spans) // 2])
        yield from _lines(spans[len(spans) // 2 :])


def _request(spans: Sequence[ReadableSpan]) -> dict[str, Any]:
    resources: dict[int, dict[str, Any]] = {}
    groups: dict[tuple[int, int], list[Any]] = {}
    for span in spans:
        resource, scope = span.resource, span.instrumentation_scope
        if (group := groups.get((id(resource), id(scope)))) is None:
            if id(resource) not in resources:
                described = {"attributes": _pairs(resource.attributes)}
                resources[id(resource)] = {"resource": described, "scopeSpans": []}
            group = groups[id(resource), id(scope)] = []
            named = {"name": scope.name, "version": scope.version or ""} if scope else {}
            url = scope.schema_url if scope else None
            entry = {"scope": named, "spans": group, "schemaUrl": url or ""}
            resources[id(resource)]["scopeSpans"].append(entry)
        group.append(_span(span))
    return {"resourceSpans": list(resources.values())}


def _span(span: ReadableSpan) -> dict[str, Any]:
    context, parent, status = span.context, span.parent, span.status
    assert context is not None
    found: dict[str, Any] = {
        "traceId": f"{context.trace_id:032x}",
        "spanId": f"{context.span_id:016x}",
        "flags": context.trace_flags
        | _HAS_REMOTE_FLAG
        | _IS_REMOTE * bool(parent and parent.is_remote),
        "name": span.name,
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
            found["status"]["message"] = status.description
    if events := span.events:
        found["events"] = [
            {"timeUnixNano": str(e.timestamp), "name": e.name, "attributes": _pairs(e.attributes)}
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


def _pairs(attributes: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": {"stringValue": value} if type(value) is str else _value(value)}
        for key, value in (attributes or {}).items()
    ]


def _value(value: Any) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue" if -(2**63) <= value < 2**63 else "stringValue": str(int(value))}
    if isinstance(value, float):
        return {"doubleValue": float(value) if math.isfinite(value) else json.dumps(value)}
    if isinstance(value, str):
        return {"stringValue": str.__str__(value)}
    if isinstance(value, bytes):
        return {"bytesValue": base64.b64encode(value).decode()}
    if isinstance(value, Mapping):
        return {"kvlistValue": {"values": _pairs(value)}}
    return {} if value is None else {"arrayValue": {"values": [_value(item) for item in value]}}
