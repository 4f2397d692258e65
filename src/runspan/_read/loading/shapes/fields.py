"""The one table of what each writer calls the fields of a span, a score and their wrappers.

It covers OTLP, the SDKs' console exporters, Jaeger, Zipkin, CloudWatch, the Collector's ClickHouse
table, Phoenix, MLflow and Langfuse. The names are separated by spaces, the best comes first, and a
dot goes into an object.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from runspan._core.lines import Record

_NAMES = {
    # Of a span, and some also of an event or a link
    "trace_id": "traceId trace_id traceID TraceId context.trace_id spanContext.traceId "
    "subject.traceId",
    "span_id": "spanId span_id spanID SpanId context.span_id spanContext.spanId id",
    "parent_id": "parentSpanId ParentSpanId parent_span_id parent_id parentId parentObservationId "
    "parent_observation_id parent.span_id parentSpanContext.spanId",
    "name": "name SpanName operationName Name assessment_name",
    "start": "startTimeUnixNano start_time_unix_nano start_time_ns start_time startTime timestamp "
    "Timestamp",
    "end": "endTimeUnixNano end_time_unix_nano end_time_ns end_time endTime",
    "time": "timeUnixNano time_unix_nano last_update_time updated_at updatedAt timestamp time "
    "Timestamp",
    "duration_ns": "durationNano Duration",
    "duration_us": "duration",
    "kind": "kind SpanKind",
    "flags": "flags",
    "status": "status.code status.status_code status_code StatusCode level status",
    "message": "status.message status.description status_message statusMessage StatusMessage",
    "attributes": "attributes SpanAttributes metadata.attributes tags fields Attributes",
    "events": "events logs Events",
    "links": "links references",
    "dropped_attributes": "droppedAttributesCount dropped_attributes_count",
    "dropped_events": "droppedEventsCount dropped_events_count",
    "dropped_links": "droppedLinksCount dropped_links_count",
    "openinference_kind": "span_kind",
    "event_name": "eventName attributes.event.name",
    # Of a span, or of a wrapper for all the spans in it
    "resource": "resource.attributes metadata.resourceAttributes process.tags resource "
    "ResourceAttributes",
    "service": "process.serviceName localEndpoint.serviceName ServiceName",
    "scope": "scope instrumentationScope instrumentation_scope instrumentationLibrary "
    "metadata.scope",
    "scope_name": "ScopeName",
    "schema_url": "schemaUrl schema_url",
    "session": "sessionId session_id trace.sessionId info.trace_metadata.mlflow.trace.session",
    "user": "userId user_id trace.userId info.trace_metadata.mlflow.trace.user",
    # Of one of Langfuse's observations, each under the name of the attribute that it stands for
    "langfuse.observation.type": "type",
    "langfuse.observation.model.name": "model providedModelName",
    "langfuse.observation.input": "input",
    "langfuse.observation.output": "output",
    "langfuse.observation.usage_details": "usageDetails usage_details usage",
    "langfuse.observation.cost_details.total": "costDetails.total totalCost calculatedTotalCost",
    # Of a score
    "judged": "span_id observationId subject.id",
    "value": "feedback.value result.score value",
    "label": "result.label metadata.label stringValue",
    "explanation": "rationale result.explanation comment",
    "by": "metadata.by source.source_id user_id authorUserId identifier",
    "judge": "metadata.judge",
    "judge_version": "metadata.judge_version",
    "judged_session": "metadata.session",
}
_BEST_NAMES = {field: names.partition(" ")[0] for field, names in _NAMES.items()}
OF_AN_OBSERVATION = tuple(field for field in _NAMES if field.startswith("langfuse."))

_SCORE_MARKS = frozenset(("assessment_name", "annotator_kind", "dataType"))
_OBSERVATION_MARKS = frozenset(("parentObservationId", "parent_observation_id", "level"))


@lru_cache(maxsize=1024)
def _layout(keys: tuple[str, ...]) -> dict[str, list[tuple[str, str, str]]]:
    """For each field, the names that a record with these keys may have.

    With each name come the record's key for it, and the path that is left beneath that key.
    """
    layout: dict[str, list[tuple[str, str, str]]] = {}
    for field, names in _NAMES.items():
        for name in names.split():
            key, _, path = (name, "", "") if name in keys else name.partition(".")
            if key in keys:
                layout.setdefault(field, []).append((name, key, path))
    return layout


def _at(record: Any, path: str) -> Any:
    while type(record) is dict and path:
        if path in record:
            return record[path]
        key, _, path = path.partition(".")
        record = record.get(key)
    return None


class Fields:
    """Reads a record's fields by the table. `name` is the record's name for the last one read."""

    __slots__ = ("layout", "name", "record")

    def __init__(self, record: Record) -> None:
        self.record = record
        self.layout = _layout(tuple(record.keys()))
        self.name = ""

    def get(self, field: str) -> Any:
        for name, key, path in self.layout.get(field, ()):
            value = self.record[key]
            if path:
                value = _at(value, path) if value else None
            if value is not None:
                self.name = name
                return value
        self.name = _BEST_NAMES[field]
        return None

    @property
    def is_score(self) -> bool:
        return not _SCORE_MARKS.isdisjoint(self.record)

    @property
    def is_observation(self) -> bool:
        return "type" in self.record and not _OBSERVATION_MARKS.isdisjoint(self.record)

    @property
    def has_free_ids(self) -> bool:
        """Whether the record's ids may be any text, as in Langfuse and hand-made lists."""
        return "id" in self.record or ("span_id" in self.record and "start_time" in self.record)

    def _has_ids(self) -> bool:
        return "trace_id" in self.layout and bool(self.get("trace_id") and self.get("span_id"))

    def is_span(self) -> bool:
        is_named = "name" in self.layout or self.is_observation
        return is_named and "start" in self.layout and self._has_ids()

    def is_log(self) -> bool:
        return "body" in self.record and self._has_ids()
