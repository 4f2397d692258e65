"""Turns spans, metrics and log records into OTLP/JSON requests.

The official JSON exporter pins one release of the SDK, and goes through protobuf, which takes
several times as long. Tests hold this writer to the official protobuf encoders.
"""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.trace import ReadableSpan

from runspan.traces.spans import as_dict

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics.export import MetricsData

Json = dict[str, Any]

_HAS_REMOTE_FLAG, _IS_REMOTE = 0x100, 0x200


def of_spans(spans: Sequence[ReadableSpan]) -> Json:
    items = ((span.resource, span.instrumentation_scope, _span(span)) for span in spans)
    return _request(items, signal="Spans", field="spans")


def of_metrics(data: MetricsData) -> Json:
    items = (
        (group.resource, scoped.scope, _metric(metric))
        for group in data.resource_metrics
        for scoped in group.scope_metrics
        for metric in scoped.metrics
    )
    return _request(items, signal="Metrics", field="metrics")


def of_logs(batch: Iterable[Any]) -> Json:
    """Older releases of the SDK keep the resource on the record, and newer ones beside it."""
    items = (
        (
            getattr(item, "resource", None) or item.log_record.resource,
            item.instrumentation_scope,
            _log_record(item.log_record),
        )
        for item in batch
    )
    return _request(items, signal="Logs", field="logRecords")


def _request(items: Iterable[tuple[Any, Any, Json]], *, signal: str, field: str) -> Json:
    """Groups items by their resource, and then by their scope."""
    resources: dict[int, Json] = {}
    groups: dict[tuple[int, int], list[Json]] = {}
    for resource, scope, item in items:
        group = groups.get((id(resource), id(scope)))
        if group is None:
            if id(resource) not in resources:
                described = {"attributes": _pairs(resource.attributes)}
                resources[id(resource)] = {"resource": described, f"scope{signal}": []}
            group = groups[id(resource), id(scope)] = []
            resources[id(resource)][f"scope{signal}"].append({**_scope(scope), field: group})
        group.append(item)
    return {f"resource{signal}": list(resources.values())}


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


def _metric(metric: Any) -> Json:
    data = metric.data
    body: Json = {"dataPoints": [_point(point) for point in data.data_points]}
    if hasattr(data, "aggregation_temporality"):
        body["aggregationTemporality"] = int(data.aggregation_temporality)
    if hasattr(data, "is_monotonic"):
        body["isMonotonic"] = data.is_monotonic
    kind = type(data).__name__  # Sum, Gauge, Histogram or ExponentialHistogram
    return {
        "name": metric.name,
        "description": metric.description or "",
        "unit": metric.unit or "",
        kind[0].lower() + kind[1:]: body,
    }


def _point(point: Any) -> Json:
    found: Json = {
        "attributes": _pairs(point.attributes),
        "startTimeUnixNano": str(point.start_time_unix_nano or 0),
        "timeUnixNano": str(point.time_unix_nano),
        "exemplars": [_exemplar(exemplar) for exemplar in point.exemplars or ()],
    }
    if hasattr(point, "value"):
        return found | _measured(point.value)
    found["count"] = str(point.count)
    found |= {field: _double(getattr(point, field)) for field in ("sum", "min", "max")}
    if hasattr(point, "explicit_bounds"):
        found["bucketCounts"] = list(map(str, point.bucket_counts))
        found["explicitBounds"] = list(point.explicit_bounds)
        return found
    found |= {"scale": point.scale, "zeroCount": str(point.zero_count)}
    for side in ("positive", "negative"):
        buckets = getattr(point, side)
        counts = list(map(str, buckets.bucket_counts))
        found[side] = {"offset": buckets.offset, "bucketCounts": counts}
    return found


def _exemplar(exemplar: Any) -> Json:
    return {
        "filteredAttributes": _pairs(exemplar.filtered_attributes),
        "timeUnixNano": str(exemplar.time_unix_nano),
        **_measured(exemplar.value),
        **_ids(exemplar),
    }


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


def _ids(holder: Any) -> Json:
    if not holder.span_id:
        return {}
    return {"traceId": f"{holder.trace_id:032x}", "spanId": f"{holder.span_id:016x}"}


def _measured(value: float) -> Json:
    return {"asInt": str(value)} if isinstance(value, int) else {"asDouble": _double(value)}


def _double(value: float) -> float | str:
    return float(value) if math.isfinite(value) else json.dumps(value)


def _pairs(attributes: Mapping[str, Any] | None) -> list[Json]:
    return [
        {"key": key, "value": {"stringValue": value} if type(value) is str else _value(value)}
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
        return {"stringValue": str.__str__(value)}
    if isinstance(value, bytes):
        return {"bytesValue": base64.b64encode(value).decode()}
    if isinstance(value, Mapping):
        return {"kvlistValue": {"values": _pairs(value)}}
    return {} if value is None else {"arrayValue": {"values": [_value(item) for item in value]}}
