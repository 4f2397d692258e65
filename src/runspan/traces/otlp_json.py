"""Reads anyone's OTLP/JSON back into the SDK's spans."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from runspan.lines import Record
from runspan.traces.spans import Rebuilt

DAMAGE = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)

_IS_REMOTE = 0x200
_READERS: dict[str, Any] = {
    "intValue": int,
    "doubleValue": float,
    "boolValue": bool,
    "bytesValue": base64.b64decode,
}


class _FieldError(ValueError):
    def __init__(self, field: str, wanted: str) -> None:
        super().__init__(f"a span's {field} is not {wanted}")


def spans(request: Record) -> Iterator[ReadableSpan | str]:
    """In place of what is damaged comes the cause."""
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
                    except DAMAGE as error:
                        yield _cause(error)
    except DAMAGE as error:
        yield _cause(error)


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, _FieldError) else "it is not in the shape of OTLP/JSON"


def _span(fields: Record, resource: Resource, scope: InstrumentationScope) -> ReadableSpan:
    context, status = _context(fields), fields.get("status") or {}
    parent = None
    if parent_id := fields.get("parentSpanId") and _id(fields, "parentSpanId", 8):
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
    with suppress(*DAMAGE):
        if 0 <= (number := int(fields.get(key) or 0)) < 2**64:
            return number
    raise _FieldError(key, "a whole number")


def _member(members: Any, given: Any, prefix: str, first: int) -> Any:
    """OTLP/JSON has numbers, and protobuf's JSON has names."""
    if not given or given == f"{prefix}UNSPECIFIED":
        return members(0)
    return members[given.removeprefix(prefix)] if isinstance(given, str) else members(given - first)


def _id(fields: Record, key: str, size: int) -> int:
    """OTLP/JSON has hex, and protobuf's JSON has base64."""
    with suppress(*DAMAGE):
        text = fields[key]
        is_hex = len(text) == 2 * size
        data = bytes.fromhex(text) if is_hex else base64.b64decode(text, validate=True)
        if len(data) == size:
            return int.from_bytes(data, "big")
    raise _FieldError(key, f"{2 * size} hex digits")


def _context(fields: Record) -> SpanContext:
    return SpanContext(
        trace_id=_id(fields, "traceId", 16),
        span_id=_id(fields, "spanId", 8),
        is_remote=False,
        trace_flags=TraceFlags(TraceFlags.SAMPLED),
    )


def _attributes(holder: Record, key: str = "attributes") -> dict[str, Any]:
    found = {}
    for pair in holder.get(key) or ():
        if (value := _value(pair.get("value") or {})) is not None or key != "attributes":
            found[_text(pair, "key")] = value
    return found


def _value(typed: Record) -> Any:
    """JavaScript writes NaN as null, which costs that value alone."""
    if "stringValue" in typed:
        return _text(typed, "stringValue")
    if "arrayValue" in typed:
        return tuple(_value(item) for item in typed["arrayValue"].get("values") or ())
    if "kvlistValue" in typed:
        return _attributes(typed["kvlistValue"], "values")
    given = ((read, typed.get(key)) for key, read in _READERS.items())
    return next((read(value) for read, value in given if value is not None), None)
