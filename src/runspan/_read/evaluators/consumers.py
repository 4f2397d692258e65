"""Finds what one consumer of spans, such as AgentCore or Tempo, would skip or cut."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from runspan._core import spans as sizes
from runspan._core.conventions import names as n
from runspan._core.spans import Attributes, attributes_of, ids_of, value_bytes
from runspan._read.evaluators.agentcore import MAX_SPANS
from runspan._read.evaluators.problems import Fault
from runspan._read.evaluators.round_trip import session_of
from runspan._read.evaluators.schemas import parsed
from runspan._send.otlp.limits import LIMITS

CONSUMERS = ("agentcore", "google", "tempo", "xray")

Found = Iterator[tuple[ReadableSpan, Fault]]

_EVALUATED = ("invoke_agent", "chat", "execute_tool")
_CLASSIFIED_SCOPES = (
    "opentelemetry.instrumentation.",
    "openinference.instrumentation.",
    "strands.",
)
_PROFILE = 'use profile="agentcore"'


def faults(spans: Sequence[ReadableSpan], consumer: str) -> Found:
    return _for_agentcore(spans) if consumer == "agentcore" else _over_limits(spans, consumer)


def _over_limits(spans: Sequence[ReadableSpan], consumer: str) -> Found:
    limits, now = LIMITS[consumer], time.time()
    remedy = f'export through runspan.export.guard(exporter, limits="{consumer}")'
    traces: Counter[int] = Counter()
    for span in spans:
        size, holders = sizes.span_bytes(span), (span, *span.events, *span.links)
        pairs = [pair for holder in holders for pair in attributes_of(holder).items()]
        measures = [
            ("the span has", size, limits.span_bytes, "bytes"),
            ("its name has", value_bytes(span.name), limits.name_bytes, "bytes"),
            ("its resource has", sizes.header_bytes(span), limits.resource_bytes, "bytes"),
            ("it has", len(attributes_of(span)), limits.attributes, "attributes"),
            ("it has", len(span.events), limits.events, "events"),
            ("it has", len(span.links), limits.links, "links"),
            *(("a key has", value_bytes(key), limits.key_bytes, "bytes") for key, _ in pairs),
            *((f"{key:.80} has", value_bytes(v), limits.value_bytes, "bytes") for key, v in pairs),
        ]
        before = traces[ids_of(span)[0]]
        traces[ids_of(span)[0]] += size
        if before <= (limits.trace_bytes or 0):
            measures.append(("from here its trace has", before + size, limits.trace_bytes, "bytes"))
        for what, found, most, unit in measures:
            if most is not None and found > most:
                yield (
                    span,
                    Fault("over_limit", f"{what} {found} {unit}; {consumer} takes {most}", remedy),
                )
        old = limits.max_age_s and now - (span.start_time or 0) / 1e9 > limits.max_age_s
        if old or (limits.max_ahead_s and (span.end_time or 0) / 1e9 - now > limits.max_ahead_s):
            message = f"its time is outside what {consumer} accepts"
            yield span, Fault("skipped", message, "send spans sooner, and check the clock")
    if consumer == "google":
        for span in {id(span.resource): span for span in spans}.values():
            if "gcp.project_id" not in span.resource.attributes:
                remedy = 'set it, or use runspan.export.provider("google")'
                yield span, Fault("missing_attribute", "its resource has no gcp.project_id", remedy)
                break


def _for_agentcore(spans: Sequence[ReadableSpan]) -> Found:
    if spans and not any(_operation(span) == "invoke_agent" for span in spans):
        yield (
            spans[-1],
            Fault("skipped", "no span is an invoke_agent", "wrap the agent in dispatch()"),
        )
    sessions: Counter[str | None] = Counter()
    for span in spans:
        sessions[session := session_of(span)] += 1
        if session and sessions[session] == MAX_SPANS + 1:
            yield (
                span,
                Fault("over_limit", f"its session has over {MAX_SPANS} spans", "split the session"),
            )
        if _operation(span) == "generate_content":
            yield (
                span,
                Fault("skipped", "evaluators skip generate_content", "name the operation chat"),
            )
        if _operation(span) in _EVALUATED:
            yield from ((span, Fault("skipped", *fault)) for fault in _unread(span))


def _operation(span: ReadableSpan) -> Any:
    return attributes_of(span).get(n.GEN_AI_OPERATION_NAME)


def _unread(span: ReadableSpan) -> Iterator[tuple[str, str]]:
    """Each reason why AgentCore would not read the span, with its remedy."""
    attributes, scope = attributes_of(span), span.instrumentation_scope
    if not (scope and scope.name.startswith(_CLASSIFIED_SCOPES)):
        yield f"its scope's name must start with {_CLASSIFIED_SCOPES[0]}", _PROFILE
    if (session := attributes.get(n.SESSION_ID)) is None:
        yield f"it has no {n.SESSION_ID}", f"{_PROFILE}, and give the run a session="
    elif attributes.get(n.GEN_AI_CONVERSATION_ID, session) != session:
        yield f"{n.GEN_AI_CONVERSATION_ID} differs from {n.SESSION_ID}", "give both one value"
    for key in (n.GEN_AI_INPUT_MESSAGES, n.GEN_AI_OUTPUT_MESSAGES):
        if not isinstance(attributes.get(key, ""), str):
            yield f"{key} is structured, and is read only as a JSON string", _PROFILE
        elif any(isinstance(part.get("arguments"), str) for part in _parts(attributes, key)):
            yield f"a tool call in {key} has text for its arguments", "write them as an object"
    if attributes.get(n.RUNSPAN_OUTCOME, "done") != "done" or n.ERROR_TYPE in attributes:
        return
    if _operation(span) == "invoke_agent":
        sides = (
            (n.GEN_AI_INPUT_MESSAGES, n.GEN_AI_TASK_INPUT),
            (n.GEN_AI_OUTPUT_MESSAGES, n.GEN_AI_TASK_OUTPUT),
        )
        for key in (key for side in sides for key in side if key not in attributes):
            yield f"it has no {key}", f"{_PROFILE}, and record the agent's input and output"
    elif _operation(span) == "execute_tool" and n.GEN_AI_TOOL_CALL_RESULT not in attributes:
        yield f"it has no {n.GEN_AI_TOOL_CALL_RESULT}", f"{_PROFILE} with tool_content=True"


def _parts(attributes: Attributes, key: str) -> list[Mapping[str, Any]]:
    try:
        parts = [part for message in parsed(attributes.get(key, "[]")) for part in message["parts"]]
    except (ValueError, LookupError, TypeError):
        return []  # The schema's check names this.
    return [part for part in parts if isinstance(part, Mapping)]
