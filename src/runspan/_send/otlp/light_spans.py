"""Cheap spans for runspan's own scopes, on a provider that runspan has made.

The SDK's span takes a lock and checks every value, which runspan's own values do not need. A light
span is only a dict and two times. The moment that anything more is asked of it, it hands over to a
real span of the SDK with the same ids, so what is exported is always what the SDK would give.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from time import time_ns
from typing import Any, cast

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, Status

from runspan._core.conventions import ids
from runspan._core.randomness import random_bits

MOST_ATTRIBUTES = 128  # the SDK's default, past which it drops the oldest
_SPAN_BYTES, _ATTRIBUTE_BYTES = 600, 60
_UNSET = Status()
_is_text = str.__instancecheck__


class LightTracer(trace.Tracer):
    """Starts a light span wherever it is sure to be sampled, and leaves the rest to the SDK.

    `processors()` gives the processors that take light spans, or None if any other has been added.
    """

    def __init__(
        self,
        sdk: trace.Tracer,
        resource: Resource,
        scope: InstrumentationScope,
        processors: Callable[[], Sequence[SpanProcessor] | None],
        *,
        samples_every_root: bool,
    ) -> None:
        self._samples_every_root = samples_every_root
        self._first_root: SpanContext | None = None
        self.sdk, self.resource, self.scope, self.processors = sdk, resource, scope, processors

    def start_span(  # type: ignore[override]
        self,
        name: str,
        context: Context | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
        attributes: Any = None,
        links: Any = None,
        start_time: int | None = None,
    ) -> trace.Span:
        above, processors = trace.get_current_span(context).get_span_context(), self.processors()
        own = None if processors is None or links else self._context_beneath(above)
        if own is None or processors is None:
            real = self.sdk.start_span(name, context, kind, attributes, links, start_time)
            self._learn_from(real, is_root=not above.is_valid)
            return real
        parent = above if above.is_valid else None
        span = LightSpan(
            self, name, own, parent, kind, dict(attributes or ()), start_time or time_ns()
        )
        for processor in processors:
            processor.on_start(cast(Any, span), context)
        return span

    def _context_beneath(self, above: SpanContext) -> SpanContext | None:
        """A new span's ids and flags, or None if the SDK's sampler must decide."""
        trace_id, span_id = ids.chosen_ids.get()
        span_id = span_id or random_bits(64) or 1
        if above.is_valid:
            if above.is_remote or not above.trace_flags.sampled:
                return None
            return SpanContext(above.trace_id, span_id, False, above.trace_flags, above.trace_state)
        if (root := self._first_root) is None:
            return None
        trace_id = trace_id or random_bits(128) or 1
        return SpanContext(trace_id, span_id, False, root.trace_flags, root.trace_state)

    def _learn_from(self, real: trace.Span, *, is_root: bool) -> None:
        """Takes from the SDK's span what differs between the SDK's releases."""
        self.scope = getattr(real, "instrumentation_scope", self.scope)
        if is_root and self._samples_every_root and real.is_recording():
            self._first_root = real.get_span_context()

    def start_as_current_span(self, *args: Any, **kwargs: Any) -> Any:
        return self.sdk.start_as_current_span(*args, **kwargs)


def _handed_over(method: str) -> Callable[..., Any]:
    """Makes a method that switches to the SDK's span, and calls `method` on that."""

    def call(self: LightSpan, *args: Any, **kwargs: Any) -> None:
        if self.is_recording():
            getattr(self._sdk_span(), method)(*args, **kwargs)

    return call


class LightSpan(trace.Span):
    """A span of the API, which once it has ended also reads as the SDK's `ReadableSpan`."""

    events = links = ()
    status = _UNSET
    dropped_attributes = dropped_events = dropped_links = 0
    end_time: int | None = None
    _real: Any = None

    def __init__(
        self,
        tracer: LightTracer,
        name: str,
        context: SpanContext,
        parent: SpanContext | None,
        kind: SpanKind,
        attributes: dict[str, Any],
        start_time: int,
    ) -> None:
        self.context = context
        self.name, self.parent, self.kind, self.start_time = name, parent, kind, start_time
        self.attributes: Any = attributes
        self.resource, self.instrumentation_scope = tracer.resource, tracer.scope
        self._tracer = tracer

    def get_span_context(self) -> SpanContext:
        return self.context

    def is_recording(self) -> bool:
        return self.end_time is None

    def set_checked_attributes(self, attributes: Mapping[str, Any]) -> None:
        """Sets values that are known to be valid, and never to change."""
        if self._real is None:
            self.attributes.update(attributes)
        else:
            self._real.set_attributes(attributes)

    def update_name(self, name: str) -> None:
        if self.is_recording():
            self.name = name
            if self._real is not None:
                self._real.update_name(name)

    set_attribute = _handed_over("set_attribute")
    set_attributes = _handed_over("set_attributes")
    set_status = _handed_over("set_status")
    add_event = _handed_over("add_event")
    add_link = _handed_over("add_link")
    record_exception = _handed_over("record_exception")

    def end(self, end_time: int | None = None) -> None:
        if self.end_time is not None:
            return
        processors = self._tracer.processors()
        if processors is None or self._real is not None or len(self.attributes) > MOST_ATTRIBUTES:
            real = self._sdk_span()
            self.end_time = end_time or time_ns()
            real.end(self.end_time)
            return
        self.end_time = end_time or time_ns()
        for processor in processors:
            processor.on_end(cast(Any, self))

    def size(self) -> int:
        """About how many bytes it takes, in memory or in a request."""
        texts = sum(map(len, filter(_is_text, self.attributes.values())))
        return _SPAN_BYTES + _ATTRIBUTE_BYTES * len(self.attributes) + texts

    def _sdk_span(self) -> Any:
        """The SDK's span with the same ids and attributes, which is made at the first call."""
        if self._real is None:
            above = NonRecordingSpan(self.parent or trace.INVALID_SPAN_CONTEXT)
            context, own = trace.set_span_in_context(above, Context()), self.context
            with ids.ChosenIds(ids.trace_hex(own.trace_id), ids.span_hex(own.span_id)):
                made: Any = self._tracer.sdk.start_span(
                    self.name, context, self.kind, self.attributes, start_time=self.start_time
                )
            if self._real is None:  # Another thread may have been first.
                self._real, self.attributes = made, made.attributes
        return self._real
