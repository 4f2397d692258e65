"""The JSON that Jaeger's UI downloads, as the OTLP/JSON that it was made from."""

from __future__ import annotations

from typing import Any

from runspan.lines import Record
from runspan.otel.names import TYPES
from runspan.texts import parse_json

_VALUE_FIELDS = {
    "string": "stringValue",
    "bool": "boolValue",
    "int64": "intValue",
    "float64": "doubleValue",
    "binary": "bytesValue",
}
# These tags stand for a span's own fields.
_FIELD_TAGS = ("span.kind", "error", "internal.span.format")
_FIELD_PREFIXES = ("otel.status_", "otel.scope.", "otel.library.")


def is_download(record: Record) -> bool:
    return bool(_traces_in(record))


def _traces_in(record: Record) -> list[Record]:
    """A search gives a list of traces, and one trace may be saved alone."""
    listed = record["data"] if isinstance(record.get("data"), list) else [record]
    return [
        each for each in listed if isinstance(each, dict) and {"spans", "processes"} <= each.keys()
    ]


def as_otlp(record: Record) -> Record:
    groups = [
        _group(span, trace["processes"].get(span.get("processID")) or {})
        for trace in _traces_in(record)
        for span in trace["spans"]
    ]
    return {"resourceSpans": groups}


def _group(span: Record, process: Record) -> Record:
    tags = {tag["key"]: tag.get("value") for tag in span.get("tags") or ()}
    scope = {
        field: tags.get(f"otel.scope.{field}") or tags.get(f"otel.library.{field}")
        for field in ("name", "version")
    }
    service = {"key": "service.name", "value": process.get("serviceName")}
    return {
        "resource": {"attributes": _attributes([service, *(process.get("tags") or ())])},
        "scopeSpans": [{"scope": scope, "spans": [_span(span, tags)]}],
    }


def _span(span: Record, tags: Record) -> Record:
    references = span.get("references") or []
    parents = [each for each in references if each.get("refType") == "CHILD_OF"][:1]
    failed = tags.get("error") in (True, "true")
    status = "ERROR" if failed else str(tags.get("otel.status_code") or "UNSET")
    return {
        **_ids(span),
        "parentSpanId": _ids(parents[0])["spanId"] if parents else "",
        "name": span.get("operationName"),
        "kind": f"SPAN_KIND_{str(tags.get('span.kind') or 'internal').upper()}",
        "startTimeUnixNano": int(span["startTime"]) * 1000,
        "endTimeUnixNano": (int(span["startTime"]) + int(span["duration"])) * 1000,
        "status": {"code": f"STATUS_CODE_{status}", "message": tags.get("otel.status_description")},
        "attributes": _attributes([tag for tag in span.get("tags") or () if _is_attribute(tag)]),
        "events": [_event(log) for log in span.get("logs") or ()],
        "links": [_ids(each) for each in references if each not in parents],
    }


def _is_attribute(tag: Record) -> bool:
    return tag["key"] not in _FIELD_TAGS and not tag["key"].startswith(_FIELD_PREFIXES)


def _ids(holder: Record) -> Record:
    """Jaeger leaves out the zeros that an id starts with."""
    return {"traceId": holder["traceID"].zfill(32), "spanId": holder["spanID"].zfill(16)}


def _event(log: Record) -> Record:
    fields = log.get("fields") or []
    return {
        "name": next((field["value"] for field in fields if field["key"] == "event"), "log"),
        "timeUnixNano": int(log["timestamp"]) * 1000,
        "attributes": _attributes([field for field in fields if field["key"] != "event"]),
    }


def _attributes(tags: list[Record]) -> list[Record]:
    return [{"key": tag["key"], "value": _typed(tag)} for tag in tags]


def _typed(tag: Record) -> dict[str, Any]:
    """Jaeger keeps a list as JSON text. The conventions' own lists are given back."""
    value = tag.get("value")
    if TYPES.get(tag["key"]) == "string[]" and isinstance(listed := parse_json(str(value)), list):
        return {"arrayValue": {"values": [{"stringValue": str(item)} for item in listed]}}
    return {_VALUE_FIELDS.get(tag.get("type", "string"), "stringValue"): value}
