"""Makes and converts trace ids and span ids, and lets a replay choose the ids of new spans."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import (
    INVALID_SPAN,
    NonRecordingSpan,
    Span,
    SpanContext,
    TraceFlags,
    TraceState,
    get_current_span,
)

from runspan._core.randomness import random_bits

# A trace id and a span id. `runspan.export.id_generator()` hands out those that are not 0.
chosen_ids: ContextVar[tuple[int, int]] = ContextVar("runspan_wanted_ids", default=(0, 0))

# Classes known to be the API's spans, since `isinstance` on an abstract class is slow.
_SPAN_TYPES: set[type] = set()


class ChosenIds:
    """A `with` block in which new spans get the given ids. An id that is None stays random."""

    __slots__ = ("_ids", "_token")

    def __init__(self, trace_id: str | None, span_id: str | None) -> None:
        self._ids = int(trace_id or "0", 16), int(span_id or "0", 16)

    def __enter__(self) -> None:
        self._token = chosen_ids.set(self._ids)

    def __exit__(self, *exception: object) -> None:
        chosen_ids.reset(self._token)


def parent_with_ids(
    trace_id: str,
    span_id: str,
    *,
    sampled: bool,
    remote: bool = False,
    trace_state: TraceState | None = None,
) -> NonRecordingSpan:
    """A span with only these ids, to be the parent of new spans when the real one is gone."""
    context = SpanContext(
        trace_id=int(trace_id, 16),
        span_id=int(span_id, 16),
        is_remote=remote,
        trace_flags=TraceFlags(int(sampled)),
        trace_state=trace_state,
    )
    return NonRecordingSpan(context)


def as_api_span(span: Any) -> Span:
    """The span as an instance of the API's `Span` class, which a context requires."""
    if type(span) in _SPAN_TYPES:
        return span  # type: ignore[no-any-return]
    if isinstance(span, Span):
        _SPAN_TYPES.add(type(span))
        return span
    if hasattr(span, "get_span_context"):
        return NonRecordingSpan(span.get_span_context())
    return INVALID_SPAN


def span_hex(span_id: int) -> str:
    return span_id.to_bytes(8, "big").hex()


def trace_hex(trace_id: int) -> str:
    return trace_id.to_bytes(16, "big").hex()


def span_id_in(context: Context) -> str | None:
    """The id of the context's current span in hex, or None if it has no span."""
    span_id = get_current_span(context).get_span_context().span_id
    return span_hex(span_id) if span_id else None


def new_span_id() -> str:
    return span_hex(chosen_ids.get()[1] or random_bits(64) or 1)


def new_trace_id() -> str:
    return trace_hex(chosen_ids.get()[0] or random_bits(128) or 1)


def trace_state_of(span: Span | None) -> str:
    """The span's `tracestate` header."""
    state = span and span.get_span_context().trace_state
    return state.to_header() if state else ""


def trace_state_in(header: str) -> TraceState | None:
    return TraceState.from_header([header]) if header else None
