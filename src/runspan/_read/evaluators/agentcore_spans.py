"""Reshapes runspan's spans for AgentCore's generic reader, whatever profile recorded them.

https://docs.aws.amazon.com/bedrock-agentcore/latest/devguide/supported-frameworks-generic.html
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext

from runspan._core.conventions import foreign
from runspan._core.conventions import names as n
from runspan._core.conventions.profiles import AGENTCORE_SCOPE
from runspan._core.spans import as_plain_data, attributes_of, changed, ids_of, is_ours
from runspan._core.texts import as_text, encode
from runspan._read.traces import conversation
from runspan._read.traces.conversation import ANSWERED, ASKED
from runspan._read.traces.rows import Row
from runspan._read.traces.run import Run
from runspan._read.traces.trace import Trace, in_memory
from runspan._record.coding_agents.steps import digest

Attributes = dict[str, Any]

_TURN = (
    ("user", n.GEN_AI_INPUT_MESSAGES, n.GEN_AI_TASK_INPUT),
    ("assistant", n.GEN_AI_OUTPUT_MESSAGES, n.GEN_AI_TASK_OUTPUT),
)
_READ_AS_TEXT = (
    *(n.GEN_AI_INPUT_MESSAGES, n.GEN_AI_OUTPUT_MESSAGES, n.GEN_AI_SYSTEM_INSTRUCTIONS),
    *(n.GEN_AI_TOOL_DEFINITIONS, n.GEN_AI_TOOL_CALL_ARGUMENTS),
)


def shaped(spans: Sequence[ReadableSpan]) -> list[ReadableSpan]:
    """The spans as AgentCore reads them, in their order. Other libraries' are unchanged."""
    reshaped: dict[tuple[int, int], list[ReadableSpan]] = {}
    for trace in in_memory(spans):
        for row in trace.rows if trace.top else ():
            if is_ours(span := trace.readable(row.span_id)):
                reshaped[ids_of(span)] = list(_reshaped(span, row, trace))
    return [each for span in spans for each in reshaped.get(ids_of(span), [span])]


def is_tool_call(span: ReadableSpan) -> bool:
    """Whether AWS's own client takes the span for a tool call."""
    attributes = attributes_of(span)
    return (
        attributes.get(n.GEN_AI_OPERATION_NAME) == "execute_tool"
        or attributes.get("openinference.span.kind") == "TOOL"
        or attributes.get("traceloop.span.kind") == "tool"
    )


def _reshaped(span: ReadableSpan, row: Row, trace: Trace) -> Iterator[ReadableSpan]:
    """Yields one span as AgentCore reads it, and an agent's span above it if it needs one."""
    run, saved = Run(trace), trace.spans[row.span_id]
    session = foreign.text(saved.attributes, n.GEN_AI_CONVERSATION_ID) or run.session or trace.id
    of_the_session = {n.SESSION_ID: session, n.GEN_AI_CONVERSATION_ID: session}
    attributes = saved.attributes | of_the_session
    for key in attributes.keys() & _READ_AS_TEXT:
        attributes[key] = as_text(as_plain_data(attributes[key]))
    if row.kind == "chat":
        attributes[n.GEN_AI_OPERATION_NAME] = "chat"
    elif row.kind == "tool" and attributes.get("runspan.tool.result.type") not in ("object", None):
        if n.GEN_AI_TOOL_CALL_RESULT in attributes:
            attributes[n.GEN_AI_TOOL_CALL_RESULT] = conversation.tool_value(saved, ANSWERED)
    elif row.kind == "dispatch":
        attributes |= _as_agent(*(conversation.last_text(saved, s) for s in (ASKED, ANSWERED)))
    if n.GEN_AI_TOOL_CALL_RESULT in attributes:
        result = attributes[n.GEN_AI_TOOL_CALL_RESULT]
        attributes[n.GEN_AI_TOOL_CALL_RESULT] = as_text(as_plain_data(result))
    scope = InstrumentationScope(AGENTCORE_SCOPE, saved.writer.version)
    span = changed(span, attributes=attributes, instrumentation_scope=scope)
    if row is not trace.top or not _stands_for_the_agent(trace):
        yield span
    elif row.is_model_call or row.is_tool_call:
        yield from _beneath_an_agent(span, of_the_session | _as_agent(run.question, run.answer))
    else:
        yield changed(span, attributes=attributes | _as_agent(run.question, run.answer))


def _stands_for_the_agent(trace: Trace) -> bool:
    """Whether the top is sent as an agent, with the run's question and answer."""
    top = trace.head
    if top.kind == "dispatch":
        return True  # It may have no words of its own, where the calls beneath it have.
    has_words = any(conversation.last_text(trace.spans[top.span_id], s) for s in (ASKED, ANSWERED))
    return has_words or not any(row.kind == "dispatch" for row in trace.rows)


def _as_agent(question: str | None, answer: str | None) -> Attributes:
    """The attributes of an agent's span with this question and this answer."""
    attributes: Attributes = {n.GEN_AI_OPERATION_NAME: "invoke_agent"}
    for (role, key, plain_key), said in zip(_TURN, (question, answer), strict=True):
        if said:
            message = {"role": role, "parts": [{"type": "text", "content": said}]}
            attributes |= {key: encode([message]), plain_key: said}
    return attributes


def _beneath_an_agent(call: ReadableSpan, attributes: Attributes) -> Iterator[ReadableSpan]:
    """Yields a lone call and a new agent's span above it, which can hold the question."""
    trace_id, span_id = ids_of(call)
    context = SpanContext(trace_id, int(digest(f"agent of {span_id}"), 16), is_remote=False)
    yield changed(call, parent=context)
    yield changed(call, name="invoke_agent", context=context, attributes=attributes, events=())
