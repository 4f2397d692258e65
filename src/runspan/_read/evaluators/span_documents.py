"""Spans as the documents that AgentCore's Evaluate API reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from runspan._core.conventions import names as n
from runspan._core.spans import attributes_of, ids_of
from runspan._read.evaluators.agentcore_spans import shaped

Document = dict[str, Any]

_SPEAKERS = {"gen_ai.user.message": "user", "gen_ai.assistant.message": "assistant"}
_CHOICE, _TOOL_MESSAGE = "gen_ai.choice", "gen_ai.tool.message"
_INFO = 9


def documents(spans: Sequence[ReadableSpan]) -> list[Document]:
    """The spans in the shape of `evaluationInput.sessionSpans`.

    runspan's spans are reshaped for the service, whatever profile they were recorded with.
    Content that a span keeps in events, as Strands does, follows it as log documents.
    """
    return [document for span in shaped(spans) for document in _documents(span)]


def _documents(span: ReadableSpan) -> Iterator[Document]:
    """The span's document, and a log document if its events hold messages."""
    (trace_id, span_id), scope = ids_of(span), span.instrumentation_scope
    start, end, scope_name = span.start_time or 0, span.end_time or 0, scope.name if scope else ""
    shared = {
        "resource": {"attributes": _plain(span.resource.attributes)},
        "traceId": f"{trace_id:032x}",
        "spanId": f"{span_id:016x}",
        "flags": 1,
    }
    yield {
        **shared,
        "scope": {"name": scope_name, "version": (scope and scope.version) or ""},
        **({"parentSpanId": f"{span.parent.span_id:016x}"} if span.parent else {}),
        "name": span.name,
        "kind": span.kind.name,
        "startTimeUnixNano": start,
        "endTimeUnixNano": end,
        "durationNano": end - start,
        "attributes": _plain(attributes_of(span)),
        "status": {"code": span.status.status_code.name},
    }
    events = [(event.name, _plain(attributes_of(event))) for event in span.events]
    is_tool = attributes_of(span).get(n.GEN_AI_OPERATION_NAME) == "execute_tool"
    given, made = _tool_call(dict(events)) if is_tool else _conversation(events)
    if given and made:
        yield {
            **shared,
            "scope": {"name": scope_name},
            "timeUnixNano": end,
            "observedTimeUnixNano": end,
            "severityNumber": _INFO,
            "severityText": "",
            "body": {"input": {"messages": given}, "output": {"messages": made}},
            "attributes": {"event.name": scope_name},
        }


def _conversation(events: list[tuple[str, Document]]) -> tuple[list[Document], list[Document]]:
    """The input and output messages in a span's events."""
    given, made, results = [], [], []
    for name, fields in events:
        if name in _SPEAKERS and fields.get("content"):
            given.append({"role": _SPEAKERS[name], "content": {"content": fields["content"]}})
        elif name == _CHOICE and fields.get("message"):
            said = {key: fields[key] for key in ("message", "finish_reason") if fields.get(key)}
            made.append({"role": "assistant", "content": said})
        if result := fields.get("content" if name == _TOOL_MESSAGE else "tool.result"):
            results.append(result)
    if made and results:
        made[0]["content"]["tool.result"] = results[0]  # type: ignore[index]
        made += [{"role": "assistant", "content": result} for result in results]
    return given, made


def _tool_call(events: dict[str, Document]) -> tuple[list[Document], list[Document]]:
    """The arguments and the result in a tool span's events, as messages."""
    asked, answered = events.get(_TOOL_MESSAGE, {}), events.get(_CHOICE, {})
    if not (asked and answered.get("message")):
        return [], []
    call_id = asked.get("id") or answered.get("id", "")
    arguments = {"content": asked.get("content", "{}"), "role": "tool", "id": call_id}
    result = {"message": answered["message"], "id": call_id}
    return [{"role": "tool", "content": arguments}], [{"role": "assistant", "content": result}]


def _plain(attributes: Any) -> Any:
    """The attributes as plain JSON data, since botocore refuses tuples."""
    return msgspec.json.decode(msgspec.json.encode(dict(attributes), enc_hook=dict))
