"""Makes spans and requests small enough for a destination. No value is ever cut."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status

from runspan._core import spans
from runspan._core.spans import as_plain_data, attributes_of, value_bytes
from runspan._core.texts import as_text
from runspan._send.otlp.limits import Limits

NO_LIMIT = 2**62
OUT_OF_TIME = "their times are outside what it accepts"
_SMALL_VALUE = 256  # names and ids, which are the last things that a span gives up
_SIZE_NOTE_BYTES = 32
_BODY = "runspan.body"
_SMALL_SPAN = 2048
_RECENT_TRACES = 4096


class Fitter:
    """Makes spans fit one destination's limits, and splits them into requests."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.room = min(
            limits.span_bytes or NO_LIMIT, int((limits.request_bytes or NO_LIMIT) * 0.96)
        )
        sizes = Limits(request_bytes=limits.request_bytes, span_bytes=limits.span_bytes)
        self.limits_only_size = limits == sizes
        self._traces: OrderedDict[int, int] = OrderedDict()

    def is_in_time(self, span: ReadableSpan) -> bool:
        """Whether the span's times are within the window that the destination accepts.

        One span from outside a destination's window would cost the whole request.
        """
        limits, now = self._limits, time.time()
        earliest, latest = (
            now - (limits.max_age_s or NO_LIMIT),
            now + (limits.max_ahead_s or NO_LIMIT),
        )
        return (span.start_time or 0) >= earliest * 1e9 and (span.end_time or 0) <= latest * 1e9

    def requests(self, batch: Iterable[ReadableSpan]) -> Iterator[list[ReadableSpan]]:
        """Fits each span, and yields the spans in groups that each fit one request."""
        limits = self._limits
        request: list[ReadableSpan] = []
        headers: set[tuple[int, int]] = set()
        size = count = 0
        first, last = NO_LIMIT, 0
        for span in batch:
            header = id(span.resource), id(span.instrumentation_scope)
            span, span_size = self.fitted(span)
            span_count = spans.attribute_count(span) if limits.request_attributes else 0
            first, last = min(first, span.start_time or 0), max(last, span.end_time or 0)
            header_size = 0 if header in headers else spans.header_bytes(span)
            if request and (
                size + span_size + header_size > (limits.request_bytes or NO_LIMIT)
                or len(request) >= (limits.request_spans or NO_LIMIT)
                or count + span_count > (limits.request_attributes or NO_LIMIT)
                or last - first > (limits.request_spread_s or NO_LIMIT) * 10**9
            ):
                yield request
                request, headers, header_size = [], set(), spans.header_bytes(span)
                first, last = span.start_time or 0, span.end_time or 0
            if not request:
                size, count = 0, len(span.resource.attributes)
            request.append(span)
            headers.add(header)
            size, count = size + span_size + header_size, count + span_count
        if request:
            yield request

    def fitted(self, span: ReadableSpan) -> tuple[ReadableSpan, int]:
        """The span without whatever passes a limit, and its size in bytes."""
        limits = self._limits
        if limits.value_bytes or limits.key_bytes:
            span = _without_large_values(
                span, limits.value_bytes or NO_LIMIT, limits.key_bytes or NO_LIMIT
            )
        span = _within_counts(span, limits)
        size, room = spans.span_bytes(span), self.room
        trace_id = spans.ids_of(span)[0]
        if limits.trace_bytes:  # Half of a trace's room is kept for the spans that are to come.
            spent = self._traces.pop(trace_id, 0)
            room = min(room, max(limits.trace_bytes // 2 - spent, _SMALL_SPAN))
        while size > room and (smaller := _without_largest(span, size - room)) is not span:
            span, size = smaller, spans.span_bytes(smaller)
        if limits.trace_bytes:
            self._traces[trace_id] = spent + size
            if len(self._traces) > _RECENT_TRACES:
                self._traces.popitem(last=False)
        return span, size


def _size_note(key: str, value: Any) -> dict[str, int]:
    """The attribute that states the size of a value that is left out."""
    return {f"{key}.omitted_chars": len(value) if isinstance(value, str) else value_bytes(value)}


def _without_large_values(
    span: ReadableSpan, most: int, longest_key: int = NO_LIMIT
) -> ReadableSpan:
    """The span without its values of over `most` bytes, and its keys that are too long."""
    lost = 0

    def kept(holder: Any) -> Any:
        nonlocal lost
        found: dict[str, Any] = {}
        for key, value in attributes_of(holder).items():
            entry = _size_note(key, value) if value_bytes(value) > most else {key: value}
            if all(value_bytes(name) <= longest_key for name in entry):
                found |= entry
            else:
                lost += 1
        return found

    holders = (span, *span.events, *span.links)
    fits = (
        value_bytes(value) <= most and value_bytes(key) <= longest_key
        for holder in holders
        for key, value in attributes_of(holder).items()
    )
    said = span.status.description
    if all(fits) and value_bytes(said) <= most:
        return span
    attributes, status = kept(span), span.status
    if said and value_bytes(said) > most:
        status = Status(status.status_code, f"({len(said)} characters left out)")
    events = [Event(event.name, kept(event), event.timestamp) for event in span.events]
    links = [Link(link.context, kept(link)) for link in span.links]
    return spans.changed(
        span, (lost, 0, 0), attributes=attributes, events=events, links=links, status=status
    )


def _within_counts(span: ReadableSpan, limits: Limits) -> ReadableSpan:
    """The span with its name, and its numbers of attributes, events and links, in limits."""
    if value_bytes(span.name) > (limits.name_bytes or NO_LIMIT):
        name = f"{span.name.partition(' ')[0][:64]} ({len(span.name)} characters left out)"
        span = spans.changed(span, name=name)
    if not (limits.attributes or limits.events or limits.links):
        return span
    most = limits.attributes or NO_LIMIT, limits.events or NO_LIMIT, limits.links or NO_LIMIT
    held = attributes_of(span), span.events, span.links
    dropped = [max(len(items) - limit, 0) for items, limit in zip(held, most, strict=True)]
    if not any(dropped):
        return span
    attributes = dict(list(attributes_of(span).items())[: most[0]])
    return spans.changed(
        span,
        dropped,
        attributes=attributes,
        events=span.events[: most[1]],
        links=span.links[: most[2]],
    )


def _without_largest(span: ReadableSpan, excess: int) -> ReadableSpan:
    """The span without its largest values or, if all are small, half of its events."""
    holders = (span, *span.events, *span.links)
    values = [span.status.description, *(v for h in holders for v in attributes_of(h).values())]
    threshold = NO_LIMIT
    for size in sorted(map(value_bytes, values), reverse=True):
        if excess <= 0 or size <= _SMALL_VALUE:
            break
        threshold, excess = size - 1, excess - size + _SIZE_NOTE_BYTES
    if threshold != NO_LIMIT:
        return _without_large_values(span, threshold)
    if events := span.events:
        half = len(events) // 2
        return spans.changed(span, (0, len(events) - half, 0), events=events[:half])
    return span


def fit_record(record: Any, limits: Limits) -> None:
    """Leaves out a log record's values that are too large, and states their size.

    A value that is nested too deeply becomes JSON text. The record is changed in place.
    """
    values = {
        key: as_text(as_plain_data(value))
        if _depth(value) >= (limits.value_depth or NO_LIMIT)
        else value
        for key, value in (*attributes_of(record).items(), (_BODY, record.body))
    }
    excess = spans.attribute_bytes(values) - (limits.span_bytes or NO_LIMIT)
    for key in sorted(values, key=lambda key: value_bytes(values[key]), reverse=True):
        size = value_bytes(values[key])
        if size > (limits.value_bytes or NO_LIMIT) or (excess > 0 and size > _SMALL_VALUE):
            values |= _size_note(key, values.pop(key))
            excess -= size - _SIZE_NOTE_BYTES
    record.body = values.pop(_BODY, None)
    spans.replace_attributes(record, values)


def _depth(value: Any) -> int:
    if not isinstance(value, Mapping | tuple | list):
        return 0
    items = value.values() if isinstance(value, Mapping) else value
    return 1 + max(map(_depth, items), default=0)
