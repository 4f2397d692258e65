"""Reads anyone's OTLP/JSON back into the SDK's spans."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from runspan import lines
from runspan.lines import FormatError, Line, Record
from runspan.sinks.appending import StrPath
from runspan.traces.spans import Rebuilt

_SIGNALS = ("resourceSpans", "batches", "resourceLogs", "resourceMetrics")
_IS_REMOTE = 0x200
_DAMAGE = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


class Reading(msgspec.Struct):
    """`unreadable` has the number of each line that lost something."""

    spans: list[ReadableSpan] = []
    unreadable: list[int] = []


def is_request(record: Record | None) -> bool:
    return record is not None and not record.keys().isdisjoint(_SIGNALS)


def read_file(path: StrPath) -> Reading:
    with open(path, "rb") as file:
        return read(lines.read(file))


def read(source: Iterable[Line]) -> Reading:
    """Raises `FormatError` if there is no span."""
    reading, line, oversized = Reading(), None, False
    for line in source:
        found = list(_spans(line.record or {})) if is_request(line.record) else [None]
        reading.spans += filter(None, found)
        oversized |= bool(line.oversized)
        if None in found:
            reading.unreadable.append(line.number)
    if not reading.spans:
        cause = "it has a line over the 16 MiB limit" if oversized else "it has no OTLP/JSON spans"
        raise FormatError(cause if line else "it is empty")
    return reading


def _spans(request: Record) -> Iterator[ReadableSpan | None]:
    """None stands for what is damaged."""
    try:
        for group in request.get("resourceSpans") or request.get("batches") or ():
            resource = Resource(_attributes(group.get("resource") or {}))
            for scoped in group.get("scopeSpans") or group.get("instrumentationLibrarySpans") or ():
                named = scoped.get("scope") or scoped.get("instrumentationLibrary") or {}
                scope = InstrumentationScope(
                    name=_text(named, "name"),
                    version=_text(named, "version") or None,
                    schema_url=_text(scoped, "schemaUrl"),
                    attributes=_attributes(named),
                )
                for fields in scoped.get("spans") or ():
                    try:
                        yield _span(fields, resource, scope)
                    except _DAMAGE:
                        yield None
    except _DAMAGE:
        yield None


def _span(fields: Record, resource: Resource, scope: InstrumentationScope) -> ReadableSpan:
    context, status = _context(fields), fields.get("status") or {}
    parent = None
    if parent_id := _id(fields.get("parentSpanId") or "", 8):
        remote = bool(_number(fields, "flags") & _IS_REMOTE)
        parent = SpanContext(context.trace_id, parent_id, remote, context.trace_flags)
    code = _member(StatusCode, status.get("code"), "STATUS_CODE_", 0)
    return Rebuilt(
        [_number(fields, f"dropped{part}Count") for part in ("Attributes", "Events", "Links")],
        name=_text(fields, "name"),
        context=context,
        parent=parent,
        resource=resource,
        instrumentation_scope=scope,
        kind=_member(SpanKind, fields.get("kind"), "SPAN_KIND_", 1),
        start_time=_number(fields, "startTimeUnixNano"),
        end_time=_number(fields, "endTimeUnixNano"),
        attributes=_attributes(fields),
        status=Status(code, _text(status, "message") or None if code is StatusCode.ERROR else None),
        events=[
            Event(_text(event, "name"), _attributes(event), _number(event, "timeUnixNano"))
            for event in fields.get("events") or ()
        ],
        links=[Link(_context(link), _attributes(link)) for link in fields.get("links") or ()],
    )


def _text(fields: Record, key: str) -> str:
    return msgspec.convert(fields.get(key) or "", str).encode(errors="replace").decode()


def _number(fields: Record, key: str) -> int:
    number = int(fields.get(key) or 0)
    if not 0 <= number < 2**64:
        raise ValueError(key)
    return number


def _member(members: Any, given: Any, prefix: str, first: int) -> Any:
    """OTLP/JSON has numbers, and protobuf's JSON has names."""
    if not given or given == f"{prefix}UNSPECIFIED":
        return members(0)
    return members[given.removeprefix(prefix)] if isinstance(given, str) else members(given - first)


def _id(text: str, size: int) -> int:
    data = bytes.fromhex(text) if len(text) == 2 * size else base64.b64decode(text, validate=True)
    if len(data) not in (0, size):
        raise ValueError(text)
    return int.from_bytes(data, "big")


def _context(fields: Record) -> SpanContext:
    return SpanContext(_id(fields["traceId"], 16), _id(fields["spanId"], 8), False, TraceFlags(1))


def _attributes(holder: Record, key: str = "attributes") -> dict[str, Any]:
    return {_text(pair, "key"): _value(pair.get("value") or {}) for pair in holder.get(key) or ()}


def _value(typed: Record) -> Any:
    if "stringValue" in typed:
        return _text(typed, "stringValue")
    if "arrayValue" in typed:
        return tuple(_value(item) for item in typed["arrayValue"].get("values") or ())
    if "kvlistValue" in typed:
        return _attributes(typed["kvlistValue"], "values")
    readers: dict[str, Any] = {
        "intValue": int,
        "doubleValue": float,
        "boolValue": bool,
        "bytesValue": base64.b64decode,
    }
    return next((read(typed[key]) for key, read in readers.items() if key in typed), None)
