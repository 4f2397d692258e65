"""Makes a span of one record: a span in any shape, a back end's score, or a log document."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace
from opentelemetry.trace import SpanKind, StatusCode

from runspan._core.conventions import names as n
from runspan._core.conventions.attributes import SCORE_EVENT
from runspan._core.conventions.tracers import KIND_WORDS, MLFLOW, OPENINFERENCE
from runspan._core.lines import Record
from runspan._core.texts import as_text, parse_json
from runspan._read.loading.shapes import values
from runspan._read.loading.shapes.fields import OF_AN_OBSERVATION, Fields
from runspan._read.traces.saved import SavedEvent, SavedLink, SavedSpan, Writer
from runspan._record.coding_agents.steps import digest

E = TypeVar("E", bound=Enum)

_IS_REMOTE = 0x200
_NO_SPAN = "0" * 16
_KINDS = {0: SpanKind.INTERNAL} | {kind.value + 1: kind for kind in SpanKind}  # OTLP's numbers
_STATUSES = {status.value: status for status in StatusCode}
_OTLP_GROUPS = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_EVENT_COLUMNS = ("Timestamp", "Name", "Attributes")
_OF_A_WRITER = frozenset(("resource", "service", "scope"))
_NOBODY = re.compile(r"runspan|[0-9a-f]{32}")  # what runspan posts where a score has no `by`


class Inherited(msgspec.Struct, frozen=True, gc=False):
    """What a record has from the wrappers around it."""

    writer: Writer = msgspec.field(default_factory=Writer)
    identity: dict[str, Any] = {}
    processes: Any = None  # Jaeger's resources, by an id that each span has
    is_otlp: bool = False

    def below(self, wrapper: Fields) -> Inherited:
        """What the records inside `wrapper` inherit."""
        record = wrapper.record
        return Inherited(
            writer=_writer(wrapper, self.writer),
            identity=self.identity | _identity(wrapper),
            processes=record.get("processes") or self.processes,
            is_otlp=self.is_otlp or any(key in record for key in _OTLP_GROUPS),
        )


def _writer(fields: Fields, writer: Writer) -> Writer:
    """The writer with any resource and scope that this record names."""
    if _OF_A_WRITER.isdisjoint(fields.layout):
        return writer
    if type(resource := fields.get("resource")) in (dict, list):
        writer = replace(writer, resource=values.attributes(resource))
    if service := values.text(fields, "service"):
        writer = replace(writer, resource={"service.name": service, **writer.resource})
    if scope_name := values.text(fields, "scope_name"):
        writer = replace(writer, name=scope_name)
    if type(named := fields.get("scope")) is dict:
        writer = replace(
            writer,
            name=str(named.get("name") or ""),
            version=str(named.get("version") or "") or None,
            schema_url=values.text(fields, "schema_url"),
            attributes=values.attributes(named.get("attributes")),
        )
    return writer


def _identity(fields: Fields) -> dict[str, Any]:
    named = {n.SESSION_ID: fields.get("session"), "user.id": fields.get("user")}
    return {key: value for key, value in named.items() if value and type(value) is str}


def span(fields: Fields, inherited: Inherited) -> SavedSpan:
    """Reads a record as a span. It raises `FieldError` if a field is damaged."""
    trace_id, span_id = _ids(fields)
    start_ns = values.time_ns(fields, "start")
    took_ns = values.count(fields, "duration_ns") or values.count(fields, "duration_us") * 1000
    end_ns = values.time_ns(fields, "end")
    made = SavedSpan(
        trace_id=trace_id,
        span_id=span_id,
        has_ended=bool(end_ns or took_ns) or "end" not in fields.layout,
        parent_id=_span_id(fields, "parent_id"),
        name=values.text(fields, "name"),
        start_ns=start_ns,
        end_ns=end_ns or start_ns + took_ns,
        kind=_member(_KINDS, fields.get("kind")),
        status=_member(_STATUSES, fields.get("status")),
        message=values.text(fields, "message") or None,
        attributes=_attributes(fields),
        events=[_event(Fields(event)) for event in _events(fields)],
        writer=_writer(fields, inherited.writer),
        has_remote_parent=bool(values.count(fields, "flags") & _IS_REMOTE),
        dropped=(
            values.count(fields, "dropped_attributes"),
            values.count(fields, "dropped_events"),
            values.count(fields, "dropped_links"),
        ),
    )
    for link in map(Fields, fields.get("links") or ()):
        if link.record.get("refType") == "CHILD_OF" and made.parent_id is None:
            made.parent_id = _span_id(link, "span_id")
        else:
            made.links.append(SavedLink(*_ids(link), values.attributes(link.get("attributes"))))
    if "tags" in fields.record and not fields.is_observation:
        _take_jaegers_fields(made, (inherited.processes or {}).get(fields.record.get("processID")))
    if inherited.identity and n.RUNSPAN_SCOPE not in made.attributes:
        made.attributes = inherited.identity | made.attributes
    return made


def _ids(fields: Fields) -> tuple[str, str]:
    any_text = fields.has_free_ids
    return (
        values.hex_id(fields.get("trace_id"), fields.name, 32, any_text=any_text),
        values.hex_id(fields.get("span_id"), fields.name, 16, any_text=any_text),
    )


def _span_id(fields: Fields, field: str) -> str | None:
    if not (given := fields.get(field)):
        return None
    found = values.hex_id(given, fields.name, 16, any_text=fields.has_free_ids)
    return None if found == _NO_SPAN else found


def _member(by_number: dict[int, E], given: Any) -> E:
    """A span's kind or status from a number, or a word such as "STATUS_CODE_ERROR" or "error"."""
    if type(given) is int:
        return by_number[given]
    first = by_number[0]
    if type(given) is not str:
        return first
    return type(first).__members__.get(re.split(r"[._]", given)[-1].upper(), first)


def _attributes(fields: Fields) -> dict[str, Any]:
    record, given = fields.record, fields.get("attributes")
    if fields.is_observation:
        return _of_an_observation(fields, given if fields.name != "tags" else None)
    if given is None:  # Phoenix's table has a column for each.
        prefix = "attributes."
        given = {key.removeprefix(prefix): record[key] for key in record if key.startswith(prefix)}
    found = values.attributes(given)
    if fields.name == "SpanAttributes":  # ClickHouse keeps every value as text.
        found = values.with_types(found, ("int", "double", "boolean"))
    if str(found.get(MLFLOW.kind, "")).startswith('"'):
        found = values.without_mlflows_quotes(found)
    if (
        "span_kind" in record
        and str(word := fields.get("openinference_kind")).lower() in KIND_WORDS
    ):
        found.setdefault(OPENINFERENCE.kind, word)
    return found


def _of_an_observation(fields: Fields, given: Any) -> dict[str, Any]:
    """The attributes of one of Langfuse's observations, with those for its columns."""
    found = values.with_types(values.attributes(given), ("int", "double", "boolean"))
    columns = {key: value for key in OF_AN_OBSERVATION if (value := fields.get(key))}
    if "generation" not in str(fields.record["type"]).lower():  # Older ones state zeros here.
        counts = columns.get(key := "langfuse.observation.usage_details")
        if type(counts) is dict and not counts.get("total"):
            del columns[key]
    texts = {key: as_text(v) if type(v) in (dict, list) else v for key, v in columns.items()}
    return _identity(fields) | found | texts


def _events(fields: Fields) -> Any:
    """The records of a span's events.

    ClickHouse keeps a span's events as one column for each of their fields.
    """
    if fields.record.get("Events.Name"):
        columns = {name: fields.record[f"Events.{name}"] for name in _EVENT_COLUMNS}
        rows = zip(*columns.values(), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]
    return fields.get("events") or ()


def _event(fields: Fields) -> SavedEvent:
    attributes = values.attributes(fields.get("attributes"))
    name = values.text(fields, "name") or str(attributes.pop("event", "log"))  # as Jaeger has it
    if type(whole := parse_json(name)) is dict and len(whole) == 1:  # It came by way of Zipkin.
        ((name, given),) = whole.items()
        attributes = values.attributes(given) if type(given) is dict else attributes
    return SavedEvent(name, values.time_ns(fields, "time"), attributes)


def _take_jaegers_fields(made: SavedSpan, process: Record | None) -> None:
    """Moves the kind, status and scope out of the tags, where Jaeger and Zipkin have them."""
    tags = made.attributes
    tags.pop("internal.span.format", None)
    if "span.kind" in tags:
        made.kind = _member(_KINDS, tags.pop("span.kind"))
    status = tags.pop("otel.status_code", None)
    has_failed = tags.pop("error", None) not in (None, False, "false")
    if has_failed or status:
        made.status = _member(_STATUSES, "error" if has_failed else status)
    made.message = str(tags.pop("otel.status_description", "")) or made.message
    scope = {
        part: tags.pop(f"otel.scope.{part}", tags.pop(f"otel.library.{part}", None))
        for part in ("name", "version")
    }
    made.writer = _writer(Fields({"scope": scope, "process": process}), made.writer)


def score(fields: Fields, inherited: Inherited) -> Iterator[SavedSpan]:
    """Yields a back end's score as a span, unless it is overridden, empty or not of a trace."""
    record, trace_id = fields.record, fields.get("trace_id")
    subject = record.get("subject") or {}
    if subject.get("kind") == "trace":
        trace_id, judged = subject["id"], None
    else:
        judged = _span_id(fields, "judged") if trace_id else None
    value, label, by = fields.get("value"), fields.get("label"), fields.get("by")
    if type(value) is str or record.get("dataType") == "CATEGORICAL":
        value, label = None, label or value
    said = {
        n.GEN_AI_EVALUATION_NAME: values.text(fields, "name"),
        n.GEN_AI_EVALUATION_SCORE_VALUE: float(value) if isinstance(value, int | float) else None,
        n.GEN_AI_EVALUATION_SCORE_LABEL: label and as_text(label),
        n.GEN_AI_EVALUATION_EXPLANATION: fields.get("explanation") or None,
        n.RUNSPAN_EVAL_BY: str(by) if by and not _NOBODY.fullmatch(str(by)) else None,
        n.RUNSPAN_EVAL_JUDGE: fields.get("judge"),
        n.RUNSPAN_EVAL_JUDGE_VERSION: fields.get("judge_version"),
        n.RUNSPAN_EVAL_SESSION: fields.get("judged_session"),
    }
    said = {key: value for key, value in said.items() if value is not None}
    has_result = n.GEN_AI_EVALUATION_SCORE_VALUE in said or label
    if trace_id and has_result and record.get("valid") is not False:
        time_ns = values.time_ns(fields, "time")
        yield SavedSpan(
            trace_id=values.hex_id(trace_id, "traceId", 32, any_text=True),
            span_id=digest(f"{judged}/{time_ns}/{said}"),
            parent_id=judged,
            name="runspan.evaluation",
            start_ns=time_ns,
            end_ns=time_ns,
            attributes={n.RUNSPAN_SCOPE: "evaluation", n.RUNSPAN_OUTCOME: "done"},
            events=[SavedEvent(SCORE_EVENT, time_ns, said)],
            writer=inherited.writer,
            provenance="back end",
        )


def log(fields: Fields) -> SavedSpan:
    """Reads a log document, in which CloudWatch keeps a span's messages, as that span's events."""
    (trace_id, span_id), time_ns = _ids(fields), values.time_ns(fields, "time")
    made = SavedSpan(trace_id=trace_id, span_id=span_id, provenance="log")
    body = fields.record["body"] if type(fields.record["body"]) is dict else {}
    event = str(fields.get("event_name"))
    if event.startswith("gen_ai.") and (body.get("content") or body.get("message")):
        said = _said(body["message"] if type(body.get("message")) is dict else body)
        made.events.append(SavedEvent(event, time_ns, {"content": said}))
    for message in (body.get("input") or {}).get("messages") or ():
        name = f"gen_ai.{message['role'].replace('unknown', 'user')}.message"
        made.events.append(SavedEvent(name, time_ns, {"content": _said(message)}))
    for message in ((body.get("output") or {}).get("messages") or [])[:1]:
        made.events.append(SavedEvent("gen_ai.choice", time_ns, {"message": _said(message)}))
    return made


def _said(message: Record) -> str:
    content = message.get("content")
    if type(content) is dict:
        content = content.get("content") or content.get("message") or content
    return as_text(content)
