"""Finds the spans and the scores in anyone's JSON, however it is wrapped."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from runspan._core.lines import Record
from runspan._core.texts import parse_json
from runspan._read.loading.shapes import records
from runspan._read.loading.shapes.fields import Fields
from runspan._read.loading.shapes.records import Inherited
from runspan._read.loading.shapes.values import FieldError
from runspan._read.traces.saved import SavedSpan

OTHER_SIGNALS = {"resourceLogs": "logs", "resourceMetrics": "metrics"}

_DAMAGE = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
_REQUESTS = frozenset(("resourceSpans", "resource_spans", "batches", *OTHER_SIGNALS))
_NO_WRAPPERS = frozenset(("resource", "scope", "processes", "input", "output", *OTHER_SIGNALS))
_LOGGED_TEXT = ("message", "@message", "body", "data", "trace")  # A log service keeps JSON as text.
_DEEPEST = 8


def is_request(record: Record) -> bool:
    """Whether it is OTLP, even with no span in it."""
    return not _REQUESTS.isdisjoint(record)


def found_in(record: Record) -> Iterator[SavedSpan | str]:
    """Yields each span in the record, and each score as a span. A damaged one gives its cause."""
    return _within(record, Inherited(), depth=0, must_be_span=False)


def _within(
    record: Any, inherited: Inherited, *, depth: int, must_be_span: bool
) -> Iterator[SavedSpan | str]:
    """Yields the record as a span, a score or a log, or else searches inside it."""
    try:
        fields = Fields(record)
        if fields.is_score:
            yield from records.score(fields, inherited)
        elif must_be_span or fields.is_span():
            yield records.span(fields, inherited)
            yield from _children(record.get("children"), inherited, depth, must_be_span=False)
        elif fields.is_log():
            yield records.log(fields)
        elif depth < _DEEPEST:
            inherited = inherited.below(fields)
            for key, value in record.items():
                if type(value) is str and key in _LOGGED_TEXT:
                    value = parse_json(value)
                if type(value) in (dict, list) and key not in _NO_WRAPPERS:
                    are_spans = key == "spans" and inherited.is_otlp
                    yield from _children(value, inherited, depth, must_be_span=are_spans)
    except _DAMAGE as error:
        yield str(error) if isinstance(error, FieldError) else "it is not in the shape of a span"


def _children(
    value: Any, inherited: Inherited, depth: int, *, must_be_span: bool
) -> Iterator[SavedSpan | str]:
    for item in value if type(value) is list else [value]:
        if type(item) is dict or must_be_span:
            yield from _within(item, inherited, depth=depth + 1, must_be_span=must_be_span)
        elif type(item) is list and depth < _DEEPEST:
            yield from _children(item, inherited, depth + 1, must_be_span=False)
