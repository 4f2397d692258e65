"""Span contexts from plain ids, and the ids that a replay asks the SDK to use."""

from __future__ import annotations

from contextvars import ContextVar

from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags

# A trace id and a span id. `runspan.export.id_generator()` hands out those that are not 0.
wanted: ContextVar[tuple[int, int]] = ContextVar("runspan_wanted_ids", default=(0, 0))


def stand_in(trace_id: int, span_id: int, sampled: bool, remote: bool = False) -> NonRecordingSpan:
    """Something to be the parent of new spans, in place of a span that is not at hand."""
    return NonRecordingSpan(SpanContext(trace_id, span_id, remote, TraceFlags(int(sampled))))
