"""Checks one span against the GenAI conventions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._core.spans import Attributes, attributes_of, is_ours
from runspan._read.evaluators import schemas
from runspan._read.evaluators.problems import Fault
from runspan._send.otlp.classifying import is_gen_ai

_MODEL_CALLS = ("chat", "generate_content", "text_completion", "embeddings")
_REQUIRED = {
    "execute_tool": n.GEN_AI_TOOL_NAME,
    **dict.fromkeys(_MODEL_CALLS, n.GEN_AI_PROVIDER_NAME),
}
_TYPES: dict[str, Any] = {"string": str, "int": int, "double": (int, float), "boolean": bool}
_OLD_EVENTS = (
    "gen_ai.choice",
    *(f"gen_ai.{role}.message" for role in ("system", "user", "assistant", "tool")),
)
_NO_OLD_NAMES = ("traceloop.entity.name", "mlflow.spanFunctionName")  # These name any span.
_FLAT_MESSAGES = {
    "gen_ai.prompt.0.role": n.GEN_AI_INPUT_MESSAGES,
    "gen_ai.completion.0.role": n.GEN_AI_OUTPUT_MESSAGES,
}
_OLD_NAMES = (
    n.RENAMED
    | _FLAT_MESSAGES
    | {
        other: name
        for name, others in foreign.OTHER_NAMES.items()
        for other in others
        if other not in n.TYPES and name.startswith("gen_ai.") and other not in _NO_OLD_NAMES
    }
)
_OPT_IN = "or try OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental"


def faults(span: ReadableSpan) -> Iterator[Fault]:
    attributes = attributes_of(span)
    if (span.end_time or 0) < (span.start_time or 0):
        yield Fault(
            "negative_duration", "it ends before it starts", "take both times from one clock"
        )
    if not (is_ours(span) or is_gen_ai(span)):
        return
    yield from _missing(span, attributes)
    yield from _old_names(span, attributes)
    for holder in (span, *span.events):
        yield from _values(attributes_of(holder), is_ours(span))
    if dropped := span.dropped_attributes + span.dropped_events:
        remedy = "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT or OTEL_SPAN_EVENT_COUNT_LIMIT"
        yield Fault("dropped", f"it lost {dropped} attributes or events before export", remedy)


def _missing(span: ReadableSpan, attributes: Attributes) -> Iterator[Fault]:
    operation = attributes.get(n.GEN_AI_OPERATION_NAME)
    required = [_REQUIRED.get(str(operation))]
    if not is_ours(span):
        required.append(n.GEN_AI_OPERATION_NAME)
    if span.status.status_code is StatusCode.ERROR:
        required.append(n.ERROR_TYPE)
    for key in required:
        if key is not None and key not in attributes:
            yield Fault("missing_attribute", f"{key} is required", f"set {key}")
    for event in span.events:
        if (
            event.name == "gen_ai.evaluation.result"
            and n.GEN_AI_EVALUATION_NAME not in attributes_of(event)
        ):
            key = n.GEN_AI_EVALUATION_NAME
            yield Fault("missing_attribute", f"{key} is required on a score", f"set {key}")


def _old_names(span: ReadableSpan, attributes: Attributes) -> Iterator[Fault]:
    """A fault for each old name without the new one beside it. Having both is allowed."""
    for old, new in _OLD_NAMES.items():
        if old in attributes and new not in attributes:
            yield Fault("old_name", f"{old} is not today's name", f"write {new}, {_OPT_IN}")
    if old_events := sorted({event.name for event in span.events}.intersection(_OLD_EVENTS)):
        remedy = f"write {n.GEN_AI_INPUT_MESSAGES} and {n.GEN_AI_OUTPUT_MESSAGES}, {_OPT_IN}"
        yield Fault("old_name", f"messages are in the old events {', '.join(old_events)}", remedy)


def _values(attributes: Attributes, ours: bool) -> Iterator[Fault]:
    """A fault for each attribute that has the wrong type, or content that fails its schema."""
    for key, value in attributes.items():
        wanted = n.TYPES.get(key, "any")
        if not _has_type(value, wanted):
            message = f"{key} is {type(value).__name__}, and must be {wanted}"
            yield Fault("wrong_type", message, f"write it as {wanted}")
        elif ours and key == n.GEN_AI_TOOL_CALL_RESULT:
            continue  # Under the agentcore profile a result is bare text, as evaluators read it.
        elif key in schemas.SCHEMAS and (wrong := schemas.fault_in(key, value)):
            remedy = "write the conventions' shape, and leave a long value out whole"
            yield Fault("bad_content", f"{key} fails its schema: {wrong}", remedy)


def _has_type(value: Any, wanted: str) -> bool:
    if wanted.endswith("[]"):
        return isinstance(value, list | tuple) and all(_has_type(v, wanted[:-2]) for v in value)
    if wanted not in _TYPES:
        return True
    return isinstance(value, _TYPES[wanted]) and isinstance(value, bool) == (wanted == "boolean")
