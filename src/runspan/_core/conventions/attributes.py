"""Turns the fields of events into span attributes, by tables from field to attribute name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import astuple
from opentelemetry.trace import SpanKind

from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._core.events import Billing, Content, Noted, Result, Scored, Usage, kinds
from runspan._core.events.kinds import KINDS, Kind, Start
from runspan._core.texts import encode

Attributes = dict[str, Any]

_AGENT = {
    "name": n.GEN_AI_AGENT_NAME,
    "description": n.GEN_AI_AGENT_DESCRIPTION,
    "model": n.GEN_AI_REQUEST_MODEL,
}
MODEL = {
    "model": n.GEN_AI_REQUEST_MODEL,
    "provider": n.GEN_AI_PROVIDER_NAME,
    "server_address": n.SERVER_ADDRESS,
    "server_port": n.SERVER_PORT,
}
REQUEST = {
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
    "encoding_formats": n.GEN_AI_REQUEST_ENCODING_FORMATS,
    "prompt_name": n.GEN_AI_PROMPT_NAME,
    "prompt_version": n.GEN_AI_PROMPT_VERSION,
    "service_tier": n.OPENAI_REQUEST_SERVICE_TIER,
    "guardrail_id": n.AWS_BEDROCK_GUARDRAIL_ID,
}
_TRANSFER = {"transfer_to": n.GEN_AI_TRANSFER_TARGET_NAME, "transfer_mode": n.GEN_AI_TRANSFER_MODE}
_TOOL = {
    "name": n.GEN_AI_TOOL_NAME,
    "call_id": n.GEN_AI_TOOL_CALL_ID,
    "type": n.GEN_AI_TOOL_TYPE,
    "description": n.GEN_AI_TOOL_DESCRIPTION,
    **_TRANSFER,
}
# The fields of a kind that is not listed here become `runspan.{kind}.{field}`.
_CONVENTIONAL = {
    kinds.WORKFLOW: _AGENT,
    kinds.DISPATCH: _AGENT,
    kinds.CHAT: MODEL | REQUEST,
    kinds.EMBEDDINGS: MODEL | REQUEST,
    kinds.TOOL: _TOOL,
    kinds.RETRIEVAL: {"source": n.GEN_AI_DATA_SOURCE_ID, "top_k": n.GEN_AI_RETRIEVAL_TOP_K},
}
_ANY_RESULT = {
    "reason": n.RUNSPAN_OUTCOME_REASON,
    "error_type": n.ERROR_TYPE,
    "finish_reason": n.GEN_AI_RESPONSE_FINISH_REASONS,
    "warning_repeats": n.RUNSPAN_WARNING_REPEATS,
    "usage_complete": n.RUNSPAN_USAGE_COMPLETE,
    "cost_complete": n.RUNSPAN_USAGE_COST_COMPLETE,
    "cost_source": n.RUNSPAN_USAGE_COST_SOURCE,
}
_OWN_RESULT = {
    "satisfied": n.RUNSPAN_ATTEMPT_SATISFIED,
    "completed": n.RUNSPAN_DISPATCH_COMPLETED,
    "cache_hit": n.RUNSPAN_TASK_CACHE_HIT,
    "call_id": n.GEN_AI_TOOL_CALL_ID,
    "response_id": n.GEN_AI_RESPONSE_ID,
    "response_model": n.GEN_AI_RESPONSE_MODEL,
    "time_to_first_chunk": n.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK,
    "dimensions": n.GEN_AI_EMBEDDINGS_DIMENSION_COUNT,
    "request_id": n.RUNSPAN_REQUEST_ID,
    "retries": n.RUNSPAN_REQUEST_RETRIES,
    "cached": n.RUNSPAN_RESPONSE_CACHED,
    **MODEL,
    **_TRANSFER,
}
SCORE_EVENT = "gen_ai.evaluation.result"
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
    "by": n.RUNSPAN_EVAL_BY,
    "judge": n.RUNSPAN_EVAL_JUDGE,
    "judge_version": n.RUNSPAN_EVAL_JUDGE_VERSION,
    "session": n.RUNSPAN_EVAL_SESSION,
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


class SpanTemplate(msgspec.Struct, frozen=True, kw_only=True):
    """The template for the spans of one kind of scope.

    `fixed` has the attributes that every such span gets. `of_start` and `of_result` pair the
    position of a payload's field with the name of its attribute.
    """

    span_kind: SpanKind
    fixed: Attributes
    of_start: tuple[tuple[int, str], ...]
    of_result: tuple[tuple[int, str], ...]


def _template(kind: Kind) -> SpanTemplate:
    fixed = {n.RUNSPAN_SCOPE: kind.name}
    if kind.model_call:
        fixed[n.GEN_AI_PROVIDER_NAME] = "unknown"
    if kind.tool_call:
        fixed[n.GEN_AI_TOOL_NAME] = "unknown"
    if kind.operation:
        fixed[n.GEN_AI_OPERATION_NAME] = kind.operation
    ours = {field: f"runspan.{kind.name}.{field}" for field in kind.payload.__struct_fields__}
    own_result = {field: key for field, key in _OWN_RESULT.items() if field in kind.own_results}
    return SpanTemplate(
        span_kind=SpanKind.CLIENT if kind.model_call else SpanKind.INTERNAL,
        fixed=fixed,
        of_start=_positions(kind.payload, _CONVENTIONAL.get(kind, ours)),
        of_result=_positions(Result, _ANY_RESULT | own_result),
    )


def _positions(struct: type[msgspec.Struct], keys: dict[str, str]) -> tuple[tuple[int, str], ...]:
    """Pairs the position of each field that `keys` names with its attribute's name."""
    fields = enumerate(struct.__struct_fields__)
    return tuple((position, keys[field]) for position, field in fields if field in keys)


SPAN_TEMPLATES = {kind: _template(kind) for kind in KINDS.values()}


def of_start(kind: Kind, payload: Start) -> Attributes:
    """The attributes that a span has from its kind and from the payload that starts it."""
    shape, values = SPAN_TEMPLATES[kind], astuple(payload)
    attributes = shape.fixed.copy()
    for position, key in shape.of_start:
        if values[position] is not None:
            attributes[key] = values[position]
    return attributes


def known(struct: object, keys: Mapping[str, str]) -> Attributes:
    """The attributes for those fields of `struct` that are not None, as `keys` names them."""
    return {key: value for f, key in keys.items() if (value := getattr(struct, f)) is not None}


def tokens(usage: Usage, with_parts: bool) -> Attributes:
    """The `gen_ai.usage.*` attributes for `usage`.

    The conventions omit a part, such as cached tokens, if it is 0. An agent's span has no parts, so
    its caller passes `with_parts=False`.
    """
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
        if usage.cache_write_1h:
            found[n.RUNSPAN_USAGE_CACHE_WRITE_1H_TOKENS] = usage.cache_write_1h
        if usage.reasoning:
            found[n.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS] = usage.reasoning
    return found


def billing(given: Billing, provider: str | None, states_tokens: bool) -> Attributes:
    """The attributes for what decides a call's price, such as its service tier."""
    found = known(given, foreign.TERMS)
    if provider in ("openai", "azure.ai.openai") and given.service_tier:
        found[n.OPENAI_RESPONSE_SERVICE_TIER] = found.pop(n.RUNSPAN_RESPONSE_SERVICE_TIER)
    if states_tokens and given.units:
        found |= {foreign.UNITS[u]: count for u, count in given.units.items() if u in foreign.UNITS}
    if given.other_models:
        found[n.RUNSPAN_USAGE_OTHER_MODELS] = encode(given.other_models)
    return found


def older(attributes: Attributes) -> Attributes:
    """The same attributes under the names that earlier versions of the conventions had."""
    found = {old: attributes[new] for new, old in _OLDER.items() if new in attributes}
    if found.get(n.GEN_AI_SYSTEM) == "mistral":
        found[n.GEN_AI_SYSTEM] = "mistral_ai"
    if attributes.get(n.RUNSPAN_SCOPE) == kinds.WORKFLOW.name and n.GEN_AI_AGENT_NAME in attributes:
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
    """The attributes of a note's span event, each named `runspan.{kind}.{field}`."""
    note = noted.payload
    found: Attributes = {}
    for field, value in zip(note.__struct_fields__, astuple(note), strict=True):
        key = f"runspan.{note.kind}.{field}"
        if isinstance(value, Content):
            if field not in ("state", "answers"):  # Only sinks get these two.
                found |= text(key, value)
        elif isinstance(value, tuple):
            found[key] = tuple(msgspec.json.encode(item).decode() for item in value)
        elif value is not None:
            found[key] = value
        if noted.cut and field in noted.cut:
            found[f"{key}.omitted_{'chars' if type(value) is str else 'items'}"] = noted.cut[field]
    return found


def of_score(scored: Scored) -> Attributes:
    return known(scored.payload, _SCORE) | known(scored, _PLACEMENT)


def of_exception(result: Result) -> Attributes:
    return {
        n.EXCEPTION_TYPE: result.error_type,
        **text(n.EXCEPTION_MESSAGE, result.error_message),
        **text(n.EXCEPTION_STACKTRACE, result.stacktrace),
    }
