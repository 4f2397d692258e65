"""Which field of which payload becomes which attribute."""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec.structs import astuple
from opentelemetry.trace import SpanKind

from runspan import events
from runspan.events import Content, Noted, Scored, Usage
from runspan.events.scopes import Start
from runspan.otel import names as n

Attributes = dict[str, Any]


class Shape(msgspec.Struct, frozen=True):
    """One kind of span. `keys` pairs the place of a payload's field with its attribute."""

    title: str
    kind: SpanKind
    fixed: Attributes
    keys: tuple[tuple[int, str], ...]


def _shape(
    payload: type[Start], operation: str | None, required: Attributes | None = None, **keys: str
) -> tuple[str, Shape]:
    fixed = {n.RUNSPAN_SCOPE: payload.kind, **(required or {})}
    if operation:
        fixed[n.GEN_AI_OPERATION_NAME] = operation
    kind = SpanKind.CLIENT if n.GEN_AI_PROVIDER_NAME in fixed else SpanKind.INTERNAL
    fields = tuple((payload.__struct_fields__.index(field), key) for field, key in keys.items())
    return payload.kind, Shape(operation or payload.kind, kind, fixed, fields)


_AGENT = {"name": n.GEN_AI_AGENT_NAME, "description": n.GEN_AI_AGENT_DESCRIPTION}
_MODEL = {
    "model": n.GEN_AI_REQUEST_MODEL,
    "provider": n.GEN_AI_PROVIDER_NAME,
    "server_address": n.SERVER_ADDRESS,
    "server_port": n.SERVER_PORT,
}
_REQUEST = {
    "stream": n.GEN_AI_REQUEST_STREAM,
    "max_tokens": n.GEN_AI_REQUEST_MAX_TOKENS,
    "temperature": n.GEN_AI_REQUEST_TEMPERATURE,
    "top_p": n.GEN_AI_REQUEST_TOP_P,
    "top_k": n.GEN_AI_REQUEST_TOP_K,
    "frequency_penalty": n.GEN_AI_REQUEST_FREQUENCY_PENALTY,
    "presence_penalty": n.GEN_AI_REQUEST_PRESENCE_PENALTY,
    "stop_sequences": n.GEN_AI_REQUEST_STOP_SEQUENCES,
    "seed": n.GEN_AI_REQUEST_SEED,
    "choice_count": n.GEN_AI_REQUEST_CHOICE_COUNT,
    "output_type": n.GEN_AI_OUTPUT_TYPE,
    "reasoning_level": n.GEN_AI_REQUEST_REASONING_LEVEL,
    "previous_response_id": n.GEN_AI_REQUEST_PREVIOUS_RESPONSE_ID,
}
_TOOL = {
    "name": n.GEN_AI_TOOL_NAME,
    "call_id": n.GEN_AI_TOOL_CALL_ID,
    "type": n.GEN_AI_TOOL_TYPE,
    "description": n.GEN_AI_TOOL_DESCRIPTION,
}
_ANY_PROVIDER = {n.GEN_AI_PROVIDER_NAME: "unknown"}

SHAPES = dict(
    [
        _shape(events.Workflow, "invoke_workflow", None, **_AGENT),
        _shape(events.Task, None, name=n.RUNSPAN_TASK_NAME),
        _shape(events.Attempt, None, number=n.RUNSPAN_ATTEMPT_NUMBER),
        _shape(events.Dispatch, "invoke_agent", None, **_AGENT, model=n.GEN_AI_REQUEST_MODEL),
        _shape(events.Turn, None, number=n.RUNSPAN_TURN_NUMBER),
        _shape(events.Chat, "chat", _ANY_PROVIDER, **_MODEL, **_REQUEST),
        _shape(events.Tool, "execute_tool", {n.GEN_AI_TOOL_NAME: "unknown"}, **_TOOL),
        _shape(
            events.Embeddings,
            "embeddings",
            _ANY_PROVIDER,
            **_MODEL,
            encoding_formats=n.GEN_AI_REQUEST_ENCODING_FORMATS,
        ),
        _shape(
            events.Retrieval,
            "retrieval",
            source=n.GEN_AI_DATA_SOURCE_ID,
            top_k=n.GEN_AI_RETRIEVAL_TOP_K,
        ),
        _shape(events.Operation, None, name=n.RUNSPAN_OPERATION_NAME),
    ]
)

RESULT = {
    "outcome": n.RUNSPAN_OUTCOME,
    "reason": n.RUNSPAN_OUTCOME_REASON,
    "error_type": n.ERROR_TYPE,
    "finish_reason": n.GEN_AI_RESPONSE_FINISH_REASONS,
    "satisfied": n.RUNSPAN_ATTEMPT_SATISFIED,
    "completed": n.RUNSPAN_DISPATCH_COMPLETED,
    "cache_hit": n.RUNSPAN_TASK_CACHE_HIT,
    "call_id": n.GEN_AI_TOOL_CALL_ID,
    "model": n.GEN_AI_REQUEST_MODEL,
    "provider": n.GEN_AI_PROVIDER_NAME,
    "response_id": n.GEN_AI_RESPONSE_ID,
    "response_model": n.GEN_AI_RESPONSE_MODEL,
    "time_to_first_chunk": n.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK,
    "dimensions": n.GEN_AI_EMBEDDINGS_DIMENSION_COUNT,
    "warning_repeats": n.RUNSPAN_WARNING_REPEATS,
}
TOTALS = {
    "input": n.RUNSPAN_USAGE_INPUT_TOKENS,
    "output": n.RUNSPAN_USAGE_OUTPUT_TOKENS,
    "cache_read": n.RUNSPAN_USAGE_CACHE_READ_TOKENS,
    "cache_write": n.RUNSPAN_USAGE_CACHE_WRITE_TOKENS,
    "cost": n.RUNSPAN_USAGE_COST,
}
_SCORE = {
    "name": n.GEN_AI_EVALUATION_NAME,
    "value": n.GEN_AI_EVALUATION_SCORE_VALUE,
    "label": n.GEN_AI_EVALUATION_SCORE_LABEL,
    "threshold": n.RUNSPAN_EVAL_THRESHOLD,
    "evaluator": n.RUNSPAN_EVAL_EVALUATOR,
}
_PLACEMENT = {
    "target": n.RUNSPAN_EVAL_TARGET,
    "target_ref": n.RUNSPAN_EVAL_TARGET_REF,
    "unparented": n.RUNSPAN_EVAL_UNPARENTED,
}
_OLDER = {
    n.GEN_AI_PROVIDER_NAME: n.GEN_AI_SYSTEM,
    n.GEN_AI_USAGE_INPUT_TOKENS: n.GEN_AI_USAGE_PROMPT_TOKENS,
    n.GEN_AI_USAGE_OUTPUT_TOKENS: n.GEN_AI_USAGE_COMPLETION_TOKENS,
    n.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS: n.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS,
}


def span_name(kind: str, name: str | None) -> str:
    title = SHAPES[kind].title
    if not name:
        return title
    return name if kind == "operation" else f"{title} {name}"


def known(struct: object, keys: dict[str, str]) -> Attributes:
    return {key: value for f, key in keys.items() if (value := getattr(struct, f)) is not None}


def tokens(usage: Usage, with_parts: bool) -> Attributes:
    """`gen_ai.usage.*`. The conventions omit a part that is 0, and all parts on an agent."""
    found = {}
    if usage.input is not None:
        found[n.GEN_AI_USAGE_INPUT_TOKENS] = usage.input
    if usage.output is not None:
        found[n.GEN_AI_USAGE_OUTPUT_TOKENS] = usage.output
    if with_parts:
        if usage.cache_read:
            found[n.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS] = usage.cache_read
        if usage.cache_write:
            found[n.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS] = usage.cache_write
        if usage.reasoning:
            found[n.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS] = usage.reasoning
    return found


def older(attributes: Attributes) -> Attributes:
    found = {old: attributes[new] for new, old in _OLDER.items() if new in attributes}
    if attributes.get(n.RUNSPAN_SCOPE) == "workflow" and n.GEN_AI_AGENT_NAME in attributes:
        found[n.GEN_AI_WORKFLOW_NAME] = attributes[n.GEN_AI_AGENT_NAME]
    return found


def text(key: str, content: Content | None) -> Attributes:
    """Content under `key`, or the reason that it is missing."""
    if content is None:
        return {}
    if content.text is not None:
        return {key: content.text}
    return known(content, {"omitted_chars": f"{key}.omitted_chars", "withheld": f"{key}.withheld"})


def of_note(noted: Noted) -> Attributes:
    note = noted.payload
    found: Attributes = {}
    for field, value in zip(note.__struct_fields__, astuple(note), strict=True):
        key = f"runspan.{note.kind}.{field}"
        if isinstance(value, Content):
            found |= {} if field in ("state", "answers") else text(key, value)
        elif isinstance(value, tuple):
            found[key] = tuple(msgspec.json.encode(item).decode() for item in value)
        elif value is not None:
            found[key] = value
        if noted.cut and field in noted.cut:
            found[f"{key}.omitted_{'chars' if type(value) is str else 'items'}"] = noted.cut[field]
    return found


def of_score(scored: Scored) -> Attributes:
    return known(scored.payload, _SCORE) | known(scored, _PLACEMENT)


def of_exception(recorded: dict[str, Any]) -> Attributes:
    return {
        n.EXCEPTION_TYPE: recorded["error_type"],
        **text(n.EXCEPTION_MESSAGE, recorded.get("error_message")),
        **text(n.EXCEPTION_STACKTRACE, recorded.get("stacktrace")),
    }
