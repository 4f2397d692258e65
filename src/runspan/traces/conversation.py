"""What a span has of a conversation or a tool's values, whichever library wrote it."""

from __future__ import annotations

from typing import Any

import msgspec
from opentelemetry.sdk.trace import ReadableSpan

from runspan.otel import names as n
from runspan.otel.content import is_message
from runspan.texts import as_text, parse_json
from runspan.traces.spans import Attributes, attributes_of, thawed

_ASKED = (
    n.GEN_AI_INPUT_MESSAGES,
    n.GEN_AI_TOOL_CALL_ARGUMENTS,
    n.GEN_AI_RETRIEVAL_QUERY_TEXT,
    "runspan.tool.arguments.content",
    "runspan.input.content",
    "input.value",
    "traceloop.entity.input",
    "gcp.vertex.agent.tool_call_args",
)
_ANSWERED = (
    n.GEN_AI_OUTPUT_MESSAGES,
    n.GEN_AI_TOOL_CALL_RESULT,
    n.GEN_AI_RETRIEVAL_DOCUMENTS,
    "runspan.tool.result.content",
    "runspan.output.content",
    "output.value",
    "traceloop.entity.output",
    "gcp.vertex.agent.tool_response",
)
CONTENT_KEYS = frozenset((*_ASKED, *_ANSWERED, n.GEN_AI_SYSTEM_INSTRUCTIONS))


class Line(msgspec.Struct, frozen=True, array_like=True):
    """One part of a message, or a value. `speaker` is a role, or says what the part is."""

    speaker: str
    text: str


def asked(span: ReadableSpan) -> list[Line]:
    attributes = attributes_of(span)
    parts = _value(attributes, (n.GEN_AI_SYSTEM_INSTRUCTIONS,))
    system = _lines([{"role": "system", "parts": parts}], "system") if parts else []
    return system + _lines(_value(attributes, _ASKED), "input")


def answered(span: ReadableSpan) -> list[Line]:
    return _lines(_value(attributes_of(span), _ANSWERED), "output")


def _value(attributes: Attributes, keys: tuple[str, ...]) -> Any:
    value = thawed(next((attributes[key] for key in keys if key in attributes), None))
    is_json = isinstance(value, str) and value.startswith(("[", "{"))
    return (parse_json(value) or value) if is_json else value


def _lines(value: Any, speaker: str) -> list[Line]:
    if value is None:
        return []
    if isinstance(value, list) and value and all(map(is_message, value)):
        return [_line(str(each["role"]), part) for each in value for part in each["parts"]]
    return [Line(speaker, as_text(value))]


def _line(role: str, part: Any) -> Line:
    if not isinstance(part, dict):
        return Line(role, as_text(part))
    kind = str(part.get("type"))
    if kind in ("text", "reasoning"):
        return Line(role if kind == "text" else "thinking", as_text(part.get("content") or ""))
    if kind.endswith(("tool_call", "tool_call_response")):
        value = next((part[key] for key in ("arguments", "response", kind) if key in part), None)
        speaker = "tool result" if kind.endswith("response") else f"calls {part.get('name')}"
        return Line(speaker, "(not recorded)" if value is None else as_text(value))
    return Line(role, f"({kind})")
